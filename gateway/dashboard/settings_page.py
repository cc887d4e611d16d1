"""The settings page. It shows the file and where a running gateway differs, and changes one value at a time."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from cortex.settings.tuning import Tuning
from cortex.settings.units import range_of, shown
from gateway.dashboard.connecting import home_option
from gateway.dashboard.periods import ChosenPeriod
from gateway.dashboard.rendering import render
from gateway.dashboard.site import Site
from gateway.dashboard.viewers import SignedIn, Viewer
from gateway.errors import HttpError, InputError
from gateway.settings import CONFIG_FILE, Settings, file_values, problems_in, validated
from gateway.settings.describing import as_typed
from gateway.settings.editing import ChangedMeanwhile, set_setting, unset_setting, version_of
from gateway.settings.in_force import InForce

CHANGEABLE = ("mode", *Tuning.model_fields)
"""All that a page may change. The rest decides who may reach what, or deletes data."""

_COMMON = {
    "What the gateway does": ("mode", "fold", "check"),
    "What stays in the prompt": ("keep_rounds", "exclude_tools", "window", "budget"),
}
_RARE = {
    "When to fold": ("fold_at", "fold_risk", "fold_margin", "min_fold_tokens", "log_rounds"),
    "Pauses": ("renew_cache", "renewal_risk"),
    "Large results": ("sandbox", "sandbox_general", "sandbox_read", "compact_json"),
    "Thinking": ("thinking", "thinking_keep", "thinking_batch", "think"),
    "Limits on recalls and repairs": ("extra_rounds", "extra_tokens", "extra_time", "expansions"),
}


@dataclass
class Row:
    name: str
    description: str
    range: str
    default: str
    choices: list[str]
    value: str = ""
    version: str = ""
    is_in_file: bool = False
    is_locked: bool = False
    problem: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Group:
    title: str
    rows: list[Row]
    is_rare: bool


@dataclass(frozen=True)
class _File:
    values: dict[str, Any]
    problems: dict[str, str]
    """By the setting's dotted name."""
    unreadable: str = ""

    def problem_of(self, name: str) -> str:
        return next((problem for key, problem in self.problems.items() if key.partition(".")[0] == name), "")

    def shown(self, name: str) -> str:
        """A faulty value as it stands, so that it can be corrected."""
        if self.problem_of(name):
            return as_typed(self.values[name])
        settings = validated({name: self.values[name]} if name in self.values else {})
        return shown(Settings.model_fields[name], getattr(settings, name))


def _read_file(site: Site) -> _File:
    try:
        values = file_values(site.home)
    except InputError as error:
        return _File({}, {}, unreadable=str(error))
    return _File(values, problems_in(values))


def _without_name(name: str, problem: str) -> str:
    return problem.removeprefix(f"setting {name}: ")


def _choices(annotation: Any) -> list[str]:
    if annotation is bool:
        return ["true", "false"]
    return list(get_args(annotation)) if get_origin(annotation) is Literal else []


def _is_overruled_everywhere(name: str, gateways: list[InForce]) -> bool:
    return bool(gateways) and all(name in gateway.overruled for gateway in gateways)


def _own_windows(file: _File) -> list[str]:
    if file.problem_of("profiles"):
        return []
    profiles = validated({"profiles": file.values.get("profiles", {})}).profiles
    windows = [f"{model} ({profile.window:,})" for model, profile in profiles.items() if profile.window]
    return [f"These keep the window of their profile: {', '.join(windows)}."] if windows else []


def _row(name: str, file: _File, gateways: list[InForce], may_change: bool) -> Row:
    about = Settings.model_fields[name]
    row = Row(
        name=name,
        description=about.description or "",
        range=range_of(about),
        default=shown(about, about.default),
        choices=_choices(about.annotation),
        value=file.shown(name),
        version=version_of(file.values, name),
        is_in_file=name in file.values,
        problem=_without_name(name, file.problem_of(name)) if may_change else "",
    )
    # A faulty value stays open even under a flag, since it keeps the whole file from being used.
    is_overruled = _is_overruled_everywhere(name, gateways) and not row.problem
    row.is_locked = is_overruled or bool(file.unreadable) or not may_change
    if row.is_locked and gateways:
        row.value = gateways[0].values.get(name, row.value)
    for gateway in gateways:
        used = gateway.values.get(name, row.value)
        if name in gateway.overruled:
            row.notes.append(gateway.keeps(name))
        elif file.problems and used != row.value:
            row.notes.append(f"{gateway.name} still uses {used}." if used else f"{gateway.name} still has it unset.")
    if name == "window" and may_change:
        row.notes += _own_windows(file)
    return row


def _groups(file: _File, gateways: list[InForce], may_change: bool) -> list[Group]:
    rows = {name: _row(name, file, gateways, may_change) for name in CHANGEABLE}
    groups = [
        Group(title, [rows.pop(name) for name in names if name in rows], is_rare=title in _RARE)
        for title, names in (_COMMON | _RARE).items()
    ]
    groups.append(Group("Other settings", list(rows.values()), is_rare=True))
    return [group for group in groups if group.rows]


def _check_may_change(site: Site, viewer: Viewer, name: str) -> None:
    if not viewer.is_owner or name not in CHANGEABLE:
        raise HttpError(403, "not_allowed", "A page changes tuning values only, and only for the gateway's owner.")
    gateways = site.gateways()
    if _is_overruled_everywhere(name, gateways) and not _read_file(site).problem_of(name):
        raise HttpError(409, "overruled", gateways[0].keeps(name))


def _save(site: Site, name: str, typed: str | None, seen_version: str | None) -> str:
    """None resets the setting. Gives the words for what was done."""
    about = Settings.model_fields[name]
    default = shown(about, about.default)
    if typed is not None and typed.strip():
        understood = set_setting(site.home, name, typed, seen_version)
        return "Saved" if understood.lower() == typed.strip().lower() else f"Saved as {understood or 'nothing'}"
    if typed is not None and default:
        raise InputError(f"the field is empty; type a value, or {default} for the default")
    unset_setting(site.home, name, seen_version)
    return f"Reset to {default}" if default else "Cleared"


def _with_effect(site: Site, name: str, done: str) -> str:
    gateways = site.gateways()
    if _read_file(site).problems:
        return f"{done}, but no gateway uses the file until its other faults are mended."
    if not gateways:
        return f"{done}, for the next gateway that starts."
    if any(name in gateway.overruled for gateway in gateways):
        return f"{done}, but not every running gateway follows it."
    return f"{done}."


def _change(site: Site, viewer: Viewer, name: str, typed: str | None, seen_version: str | None) -> Response:
    _check_may_change(site, viewer, name)
    try:
        done = _save(site, name, typed, seen_version)
    except ChangedMeanwhile:
        file = _read_file(site)
        message = (
            f"it was changed to {file.shown(name) or 'nothing'} since this page read it. Try again to replace that."
        )
        return JSONResponse({"message": message, "version": version_of(file.values, name)}, 409)
    except InputError as error:
        return JSONResponse({"message": _without_name(name, str(error))}, 422)
    site.settings_changed()
    version = version_of(_read_file(site).values, name)
    return JSONResponse({"message": _with_effect(site, name, done), "version": version})


class Change(BaseModel):
    value: str | None
    """None returns to the default."""
    version: str | None = None
    """As the page read it, so that an edit made since is not overwritten unseen."""


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/dashboard/settings")

    @router.get("")
    def page(viewer: SignedIn, period: ChosenPeriod) -> Response:
        file = _read_file(site)
        values = {
            "groups": _groups(file, site.gateways(), viewer.is_owner),
            "faults": [file.unreadable] if file.unreadable else list(file.problems.values()),
            "file": (site.home / CONFIG_FILE).absolute(),
            "home_option": home_option(site),
            "period": period,
        }
        return render(site, viewer, "settings", values)

    @router.put("/{name}")
    def change(viewer: SignedIn, name: str, change: Change) -> Response:
        return _change(site, viewer, name, change.value, change.version)

    return router
