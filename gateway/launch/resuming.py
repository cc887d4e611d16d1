"""The command that goes on with the conversation of a run that has ended."""

from dataclasses import dataclass

from gateway.launch.base import Launch


@dataclass(frozen=True)
class _Resumer:
    by_id: tuple[str, ...]
    latest: tuple[str, ...]
    """For a client that has not told the gateway its id."""
    kept_options: tuple[str, ...]
    """Those that choose the provider and the model, without which another might answer."""
    kept_switches: tuple[str, ...] = ()
    unsaved_switches: tuple[str, ...] = ()
    """With one of these there is nothing to resume."""


_RESUMERS = {
    "claude": _Resumer(
        by_id=("--resume",),
        latest=("--continue",),
        kept_options=("--settings", "--setting-sources", "--model"),
        unsaved_switches=("--no-session-persistence",),
    ),
    "codex": _Resumer(
        by_id=("resume",),
        latest=("resume", "--last"),
        kept_options=("-c", "--config", "-p", "--profile", "-m", "--model", "--local-provider"),
        kept_switches=("--oss",),
        unsaved_switches=("--ephemeral",),
    ),
    "opencode": _Resumer(by_id=("--session",), latest=("--continue",), kept_options=("-m", "--model")),
    "pi": _Resumer(
        by_id=("--session",),
        latest=("--continue",),
        kept_options=("--provider", "--model", "--session-dir"),
        unsaved_switches=("--no-session",),
    ),
}


def resume_arguments(original: Launch, session: str) -> list[str] | None:
    """The client's arguments. `original` is the launch as the user gave it. None if the client cannot resume."""
    resumer = _RESUMERS.get(original.client)
    if resumer is None or original.has(*resumer.unsaved_switches):
        return None
    arguments = [*resumer.by_id, session] if session else list(resumer.latest)
    for option in resumer.kept_options:
        for value in original.values(option):
            arguments += [option, value]
    return arguments + [switch for switch in resumer.kept_switches if original.has(switch)]
