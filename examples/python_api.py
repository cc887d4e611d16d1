"""Fit sources into a token budget for one task, with no server and no model.

python examples/python_api.py
"""

from gateway.context import Refused, Source, optimize

days = [f"On day {number} the nightly backup ran and copied {number * 13} files." for number in range(300)]
days[200] = "The database moved to port 6543."

done = optimize("Which port does the database use?", [Source.of_text("diary", "\n\n".join(days))], 400)
if isinstance(done.result, Refused):
    raise SystemExit(done.result.reason)
print(done.result.text)
