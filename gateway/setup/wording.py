"""What setup tells the user, before and after."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from gateway.launch.standing import ask_health
from gateway.setup.apply import is_served, needs_start
from gateway.setup.clients import CLIENTS
from gateway.setup.plan import GATEWAY, SERVICE, Change, Plan
from gateway.setup.undo import Restoration, plan_undo

_TITLES = {GATEWAY: "Gateway", SERVICE: "Service"} | {name: client.title for name, client in CLIENTS.items()}


def _change_lines(change: Change) -> Iterator[str]:
    yield f"{_TITLES[change.owner]}: {change.path}"
    for keys, value in change.edits.items():
        line = f"  set {'.'.join(keys)} = {json.dumps(value, ensure_ascii=False)}"
        yield f"{line}  (--no-statusline leaves this out)" if keys == ("statusLine",) else line
    for note in change.notes:
        yield f"  not through the gateway: {note}"
    if not (change.edits or change.notes):
        yield "  nothing to change"


def plan_lines(plan: Plan) -> Iterator[str]:
    yield from _change_lines(plan.gateway)
    if service := plan.service:
        yield f"{_TITLES[SERVICE]}: {service.file.path}"
        if not needs_start(plan, service):
            yield "  nothing to change"
        else:
            yield f"  start the gateway at {plan.addresses.origin}, now and at every login"
            if service.variable_names:
                yield f"  copy into that file, which only you can read: {', '.join(service.variable_names)}"
    for change in plan.clients:
        yield from _change_lines(change)


def applied_lines(plan: Plan) -> Iterator[str]:
    serve = shlex.join(["gateway", "serve", "--home", str(plan.home)])
    if plan.service or is_served(plan):
        yield f"Done. The gateway runs at {plan.addresses.origin}. Restart any client that is open."
    elif ask_health(plan.home, plan.settings):
        yield f"The clients now need upstreams that the running gateway lacks. Restart it: {serve}"
    else:
        yield f"The clients now need the gateway, which is not running. Start it: {serve}"
    yield "gateway status shows what it saves, and gateway setup --undo --apply takes all of this back."


def undo_lines(steps: Sequence[Restoration]) -> Iterator[str]:
    for step in steps:
        yield f"{_TITLES[step.owner]}: {step.restored.path}"
        if step.restored.text is None:
            yield "  stop the service and delete the file" if step.owner == SERVICE else "  delete the file"
        elif step.is_exact:
            yield "  restore the file byte for byte"
        else:
            yield "  restore only the keys that setup changed, since the file has other changes"
        for keys in step.kept:
            yield f"  keep {'.'.join(keys)}, which you have changed since"


def undone_lines(home: Path) -> Iterator[str]:
    yield "Done. Restart any client that is open."
    if any(step.owner in CLIENTS for step in plan_undo(home, ())):
        yield "The gateway stays for the other clients."
    else:
        yield f"The archive of your conversations stays in {home}, beside the ledger."
        yield f"To delete the archive: rm {shlex.quote(str(home / 'archive.db'))}*"
