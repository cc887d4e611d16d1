"""One settings model behind the file, the variables, the flags and the panel. Later sources win, in that order."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from cortex.settings.profiles import Profile
from cortex.settings.tuning import Tuning
from cortex.settings.units import Lifetime, Names, Quota, Size, range_of
from gateway.addresses import checked_base_url
from gateway.errors import InputError
from gateway.files import read_text
from gateway.home import CONFIG_FILE as CONFIG_FILE
from gateway.home import find_home as find_home


def _not_a_key(name: str) -> str:
    """Some keys are valid names, and a name is shown in errors and diagnostics."""
    from cortex.text.secrets import mask_secrets

    if name != name.upper() and mask_secrets(name) != name:
        raise ValueError("this looks like a key; put it in a variable, and give that variable's name")
    return name


Mode = Literal["observe", "intervene"]
BaseUrl = Annotated[str, AfterValidator(checked_base_url)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$"), AfterValidator(_not_a_key)]

_PREFIX = "GATEWAY_"


class UpstreamSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: BaseUrl = Field(description="OpenAI-style base URL.")
    key_env: VariableName | None = Field(None, description="Variable that holds its key.")
    model: str | None = Field(None, description="The only model that it may be asked for.")


TABLES: dict[str, type[BaseModel]] = {"upstreams": UpstreamSettings, "profiles": Profile}


class Settings(Tuning):
    mode: Mode = Field(
        "observe", description="observe changes nothing and estimates the saving; intervene folds, recalls and checks."
    )
    upstream: BaseUrl | None = Field(None, description="OpenAI-style base URL, such as http://127.0.0.1:11434/v1.")
    upstream_model: str | None = Field(None, description="Refuse requests for any other model.")
    upstream_key_env: VariableName | None = Field(
        None, description="Variable that holds the upstream's key. Unset: the client's credential is passed on."
    )
    upstreams: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], UpstreamSettings] = Field(
        {}, description="Named upstreams, served under /u/NAME/v1."
    )
    profiles: dict[str, Profile] = Field({}, description="Overrides by model name; * is a wildcard.")

    host: str = Field("127.0.0.1", min_length=1, description="Address to listen on. Beyond loopback it needs a key.")
    port: int = Field(8788, ge=0, le=65_535, description="Port to listen on.")
    workers: int = Field(1, ge=1, le=64, description="Processes that serve requests.")
    database: str | None = Field(
        None, pattern=r"^postgres(ql)?://", repr=False, description="A postgresql:// URL, in place of SQLite."
    )
    access_key_env: VariableName | None = Field(
        None, description="Variable that holds the key that clients must send. Unset: GATEWAY_ACCESS_KEY, if present."
    )
    allowed_hosts: Names = Field((), description="Host names accepted besides loopback, for clients in containers.")
    allowed_origins: Names = Field((), description="Web origins that may call the proxy.")
    max_body: Size = Field(64 << 20, ge=1_024, description="Largest request body, after decoding.")
    ca_bundle: Path | None = Field(None, description="PEM file of roots to trust besides the system's.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="Least level that is logged.")
    log_format: Literal["logfmt", "json"] = Field("logfmt", description="Log lines as key=value pairs, or as JSON.")

    retention: Lifetime = Field(30 * 86_400, description="Archived conversations are deleted after this long unused.")
    quota: Quota = Field(2 << 30, description="Beyond this, the least recently used conversations are deleted.")
    ledger_retention: Lifetime = Field(365 * 86_400, description="Ledger rows are deleted after this long.")

    def all_upstreams(self) -> dict[str, UpstreamSettings]:
        """By name; the one without a name is served at the root."""
        if not self.upstream:
            return self.upstreams
        default = UpstreamSettings(url=self.upstream, key_env=self.upstream_key_env, model=self.upstream_model)
        return {"": default} | self.upstreams


LIVE = frozenset(Tuning.model_fields) | {"mode", "profiles", "retention", "quota", "ledger_retention"}
"""What a running gateway takes from a changed file. The rest decides who may reach what, and needs a restart."""


def parse_config(text: str, origin: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{origin}: {error}") from error


def file_values(home: Path) -> dict[str, Any]:
    path = home / CONFIG_FILE
    return parse_config(read_text(path), path) if path.exists() else {}


def variable_for(name: str) -> str:
    return _PREFIX + name.upper()


def variable_values() -> dict[str, str]:
    names = (name for name in Settings.model_fields if name not in TABLES)
    return {name: value for name in names if (value := os.environ.get(variable_for(name)))}


def validated(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError("; ".join(map(_problem, error.errors()))) from None


def problems_in(values: Mapping[str, Any]) -> dict[str, str]:
    """By the setting's dotted name."""
    try:
        Settings.model_validate(values)
    except ValidationError as error:
        return {".".join(map(str, detail["loc"])): _problem(detail) for detail in error.errors()}
    return {}


def unknown_setting(name: str) -> str:
    similar = get_close_matches(name, Settings.model_fields, 1)
    return f"unknown setting {name}" + "".join(f" (did you mean {other}?)" for other in similar)


def field_at(path: Sequence[str]) -> FieldInfo:
    if path[0] in TABLES and (len(path) != 3 or not path[1]):
        keys = ", ".join(TABLES[path[0]].model_fields)
        raise InputError(f"name it as {path[0]}.NAME.KEY, where KEY is one of {keys}")
    if (field := TABLES.get(path[0], Settings).model_fields.get(path[-1])) is None:
        raise InputError(unknown_setting(path[0]))
    return field


def _problem(detail: Mapping[str, Any]) -> str:
    name = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden":
        return unknown_setting(name)
    if detail["type"] in ("greater_than_equal", "less_than_equal"):
        return f"setting {name}: must be {range_of(field_at(detail['loc']))}"
    if detail["type"] == "bool_parsing":
        return f"setting {name}: must be true or false"
    return f"setting {name}: {detail['msg'].removeprefix('Value error, ').replace('Input should be', 'must be')}"


def load_settings(home: Path, flags: Mapping[str, Any] | None = None) -> Settings:
    given = {name: value for name, value in (flags or {}).items() if value is not None}
    return validated(file_values(home) | variable_values() | given)


def key_from(variable: str | None) -> str | None:
    """A key variable that is named but empty stops the start: going on would switch a guard off in silence."""
    if variable is None:
        return None
    if not (key := os.environ.get(variable, "").strip()):
        raise InputError(f"the key variable {variable} is not set")
    return key
