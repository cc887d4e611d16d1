import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.settings.tuning import Tuning
from cortex.settings.units import format_duration, format_size, parse_duration, parse_size, shown


@given(st.integers(0, 1 << 45))
def test_sizes_and_durations_are_read_as_written(amount):
    assert parse_size(format_size(amount)) == parse_duration(format_duration(amount)) == amount


@given(
    window=st.integers(256, 10**8),
    fold_risk=st.floats(0, 1).map(lambda it: round(it, 9)),
    fold_margin=st.floats(0.1, 20),
)
def test_a_value_is_read_as_it_is_shown(**values):
    typed = {name: shown(Tuning.model_fields[name], value) for name, value in values.items()}
    assert Tuning(**typed) == Tuning(**values)


@given(st.sampled_from(list(Tuning.model_fields)), st.text("0123456789.,_' e-+%kKMsB[]\"", max_size=12) | st.text())
def test_any_text_is_read_or_refused(name, text):
    try:
        value = getattr(Tuning(**{name: text}), name)
    except ValueError as error:
        assert name in str(error)
    else:
        assert getattr(Tuning(**{name: shown(Tuning.model_fields[name], value)}), name) == pytest.approx(value)
