import pytest

from cortex.text.tokens import estimate_tokens


@pytest.mark.parametrize("character", "─━═")
def test_a_drawn_rule_counts_far_less_than_a_token_for_each_character(character):
    assert estimate_tokens(f"Done.\n{character * 160}\n") < 25


def test_other_wide_characters_count_one_each():
    assert estimate_tokens("天地玄黄" * 40) == 160
