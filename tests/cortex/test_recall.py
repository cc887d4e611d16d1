from hypothesis import given
from hypothesis import strategies as st

from cortex.recall import Wish, page, wish_of_text


@given(
    st.lists(st.text(max_size=40) | st.just("x" * 4_500), min_size=1, max_size=30).map("\n".join).filter(bool),
    st.integers(20, 400),
)
def test_paging_gives_back_every_character_once(text, page_tokens):
    collected, line = "", 1
    while True:
        answer = page("rc_aaaaaaaaaa", text, Wish(start_line=line), page_tokens)
        head, _, body = answer.partition("\n") if answer != text else ("", "", text)
        collected += body
        if "next page" not in head:
            break
        line = int(head.removesuffix(".]").rpartition(" ")[2])
    assert collected == text


def test_a_recall_line_counts_only_at_the_end_of_a_reply():
    assert wish_of_text("Hm.\nRECALL: rc_abcdefgh23 lines 5-9\n") == ("Hm.\n", Wish("rc_abcdefgh23", "", 5, 9))
    assert wish_of_text(" RECALL: the port number") == (" ", Wish(query="the port number"))
    assert wish_of_text("RECALL: the share of true positives found.\nPRECISION: the other one.") is None
    assert wish_of_text("Total RECALL: a film") is None
