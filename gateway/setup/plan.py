"""Work out everything that setup would change. Nothing is written here."""

import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gateway.addresses import is_loopback
from gateway.errors import GatewayError, InputError
from gateway.launch.standing import access_key
from gateway.settings import CONFIG_FILE, Settings, load_settings
from gateway.settings.in_force import local_host
from gateway.setup.addresses import Addresses
from gateway.setup.clients import CLIENTS, Context, installed_clients
from gateway.setup.documents import Document, Edits
from gateway.setup.record import Record
from gateway.setup.service import Manager, needed_variables, own_command, service_manager
from gateway.storage.databases import open_databases
from gateway.storage.keys import KeyRing

GATEWAY, SERVICE = "gateway", "service"
"""The owners of the files that are no client's."""


@dataclass(frozen=True)
class Change:
    """To one settings file. It holds only the edits that make a difference."""

    owner: str
    path: Path
    edits: Edits
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Service:
    manager: Manager
    file: Document
    variable_names: Sequence[str]


@dataclass
class Plan:
    home: Path
    settings: Settings
    record: Record
    addresses: Addresses
    gateway: Change
    clients: list[Change] = field(default_factory=list)
    service: Service | None = None


def checked_clients(names: Sequence[str]) -> list[str]:
    if unknown := [name for name in names if name not in CLIENTS]:
        raise InputError(f"setup does not know {unknown[0]}; it knows {', '.join(CLIENTS)}")
    return list(dict.fromkeys(names))


def make_plan(home: Path, names: Sequence[str], *, mode: str | None, service: bool, status_line: bool) -> Plan:
    """For the named clients, or all that are installed. Raises unless every one of them would go on working."""
    names = checked_clients(names) or installed_clients()
    if not names:
        raise GatewayError(f"found none of {', '.join(CLIENTS)}; name one to set it up all the same")
    settings, record = load_settings(home, {"mode": mode}), Record.load(home)
    _check_reachable(home, settings)
    addresses = Addresses(settings, record.origin)
    context = Context(addresses, record, own_command("statusline", home) if status_line else None)

    clients = []
    for name in names:
        document = Document.read(CLIENTS[name].settings_file().absolute())
        proposal = CLIENTS[name].propose(document, context)
        clients.append(_change(name, document, proposal.edits, proposal.notes))

    if not addresses.upstreams:
        reasons = [f"{CLIENTS[change.owner].title}: {note}" for change in clients for note in change.notes]
        raise GatewayError("no client can be pointed at the gateway. " + ". ".join(reasons))
    config = Document.read(home / CONFIG_FILE)
    edits: dict[tuple[str, ...], object] = {}
    if mode or "mode" not in settings.model_fields_set:
        edits["mode",] = mode or "intervene"
    for name, upstream in addresses.upstreams.items():
        if name not in settings.all_upstreams():
            edits["upstreams", name] = {"url": upstream.url}
    planned_service = _service(home, settings) if service else None
    gateway = _change(GATEWAY, config, edits)
    return Plan(home, settings, record, addresses, gateway=gateway, clients=clients, service=planned_service)


def _change(owner: str, document: Document, edits: Edits, notes: Sequence[str] = ()) -> Change:
    needed = {keys: value for keys, value in edits.items() if document.get(*keys) != value}
    document.edited(needed)  # A file that cannot take them stops setup before anything is written.
    return Change(owner, document.path, needed, notes)


def _service(home: Path, settings: Settings) -> Service:
    if not (manager := service_manager(home)):
        raise GatewayError("found neither systemd nor launchd; add --no-service, and start gateway serve yourself")
    variables = needed_variables(settings)
    text = manager.file_text(own_command("serve", home), variables)
    return Service(manager, Document(manager.path, text), list(variables))


def _check_reachable(home: Path, settings: Settings) -> None:
    if not settings.port:
        raise InputError("clients need a fixed port: gateway config set port 8788")
    has_keys = KeyRing(open_databases(home, settings).keys).may_have_keys
    if has_keys or settings.access_key_env or access_key(settings) or not is_loopback(settings.host):
        raise InputError(
            f"the gateway of {home} asks for an access key, which setup cannot give to clients; "
            "use another --home for your own clients"
        )
    proxies = urllib.request.getproxies_environment()
    host = local_host(settings)
    if ("http" in proxies or "all" in proxies) and not urllib.request.proxy_bypass(f"{host}:{settings.port}"):
        raise InputError(f"clients would look for the gateway through your HTTP proxy; add {host} to NO_PROXY")
