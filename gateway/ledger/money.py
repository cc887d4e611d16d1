"""Dollars in words. The status line reads this, so it imports nothing."""

UNKNOWN = "–"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    digits = 4 if 0 < abs(amount) < 0.1 else 2
    sign = "-" if round(amount, digits) < 0 else ""
    return f"{sign}${abs(amount):,.{digits}f}"
