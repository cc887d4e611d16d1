"""Carry out a plan. Clients are pointed at a service only after it has answered with the upstreams that they need."""

import copy
import time
from contextlib import suppress
from importlib.metadata import version

import httpx

from gateway.errors import GatewayError
from gateway.launch.standing import ask_health
from gateway.runtime.server import listen
from gateway.setup.documents import Document, Keys
from gateway.setup.plan import SERVICE, Change, Plan, Service

_START_S = 30
_POLL_S = 0.2


def is_served(plan: Plan) -> bool:
    """Whether a gateway answers now with every upstream of the plan."""
    served = (ask_health(plan.home, plan.settings) or {}).get("upstreams", {})
    return all(served.get(name) == str(httpx.URL(it.url)) for name, it in plan.addresses.upstreams.items())


def needs_start(plan: Plan, service: Service) -> bool:
    """A restart waits for streams in flight, so a service that is as it should be is left running."""
    is_current = plan.record.version == version("cortexgate") and Document.read(service.file.path) == service.file
    return not (is_current and is_served(plan))


def apply(plan: Plan) -> None:
    """If the service does not start, everything is as it was before."""
    if plan.service and needs_start(plan, plan.service):
        _install(plan, plan.service)
    else:
        _edit(plan, plan.gateway)
    for change in plan.clients:
        _edit(plan, change)
    plan.record.origin = plan.addresses.origin
    plan.record.save(plan.home)


def _edit(plan: Plan, change: Change) -> None:
    # Read again: the client may have saved its settings since the plan was made.
    new = Document.read(change.path).edited(change.edits)
    _write(plan, change.owner, new, list(change.edits))


def _write(plan: Plan, owner: str, new: Document, keys: list[Keys]) -> None:
    plan.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    current = Document.read(new.path)
    if new != current:
        plan.record.note(owner, current, new, keys)
        plan.record.save(plan.home)
        new.save()


def _install(plan: Plan, service: Service) -> None:
    manager, record = service.manager, copy.deepcopy(plan.record)
    old_file, old_config = Document.read(manager.path), Document.read(plan.gateway.path)
    if old_file.text is None:
        _check_port_is_free(plan)
    try:
        _edit(plan, plan.gateway)
        _write(plan, SERVICE, service.file, [])
        manager.path.chmod(0o600)  # It may hold keys.
        manager.start()
        _wait_until_served(plan, service)
    except (GatewayError, OSError) as error:
        with suppress(GatewayError):
            manager.stop()
        old_config.save()
        old_file.save()
        record.save(plan.home)
        with suppress(GatewayError):
            if old_file.text is None:
                manager.forget()
            else:
                manager.start()
        raise GatewayError(
            f"the service did not start, so no client was changed: {error}. "
            "With --no-service you can start gateway serve yourself"
        ) from error
    plan.record.version = version("cortexgate")


def _check_port_is_free(plan: Plan) -> None:
    try:
        listen(plan.settings.host, plan.settings.port).close()
    except GatewayError as error:
        if ask_health(plan.home, plan.settings):
            cure = "a gateway already runs there; stop it, or keep it with --no-service"
        else:
            cure = "another program has it; choose another with: gateway config set port N"
        raise GatewayError(f"the service cannot have port {plan.settings.port}: {cure}") from error


def _wait_until_served(plan: Plan, service: Service) -> None:
    deadline = time.monotonic() + _START_S
    while not is_served(plan):
        if service.manager.has_failed() or time.monotonic() > deadline:
            raise GatewayError(f"it does not answer at {plan.addresses.origin}; see {service.manager.log_hint}")
        time.sleep(_POLL_S)
