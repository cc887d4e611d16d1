from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import AsJson, Home
from gateway.cli.scope import Apply, Caller, answer
from gateway.errors import GatewayError, InputError

if TYPE_CHECKING:
    from archive.sql import Sql
    from gateway.storage.databases import Databases

Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="Show at most this many.", metavar="N")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="List, search, verify and clean the archive.", epilog="Example: gateway archive list", no_args_is_help=True
    )
    group.command("list", epilog="Example: gateway archive list --limit 10")(list_)
    group.command(epilog="Example: gateway archive search 'connection refused'")(search)
    group.command(epilog="Example: gateway archive verify")(verify)
    group.command(epilog="Example: gateway archive cleanup --apply")(cleanup)
    group.command(epilog="Example: gateway archive forget cv_09cff64e7caad268")(forget)
    app.add_typer(group, name="archive")


def list_(limit: Limit = 50, caller: Caller = None, as_json: AsJson = False, home: Home = None) -> None:
    """List conversations and capsules, the most recently used first."""
    from dataclasses import asdict

    from cortex.settings.units import approximate_size
    from gateway.ledger.printing import table
    from gateway.ledger.wording import count, local_time
    from gateway.storage.databases import databases_of
    from gateway.storage.inventory import holders, text_totals

    sql = databases_of(home).archive
    found, totals = holders(sql, caller, limit), text_totals(sql, caller)
    rows = [
        [
            it.id,
            it.caller,
            local_time(it.last_used),
            it.model,
            f"{max(it.turns - 1, 0):,}",  # The opening is stored too, and is no round.
            f"{it.texts:,}",
            approximate_size(it.bytes),
        ]
        for it in found
    ]
    text = (
        table(["Id", "Caller", "Last used", "Model", "Rounds", "Texts", "Size"], rows, left=4)
        + f"\n\nIn all: {count(totals['texts'], 'text')}, {approximate_size(totals['bytes'])}, "
        + f"stored in {approximate_size(totals['stored_bytes'])}."
    )
    answer(as_json, totals | {"conversations": list(map(asdict, found))}, text if found else "The archive is empty.")


def search(
    phrase: Annotated[str, typer.Argument(help="Words to look for; case is ignored.")],
    limit: Limit = 20,
    caller: Caller = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Find every place where a phrase stands, and who holds it. If there is none, show the closest texts."""
    from dataclasses import asdict
    from itertools import islice

    from gateway.ledger.printing import printable
    from gateway.storage.databases import databases_of
    from gateway.storage.search import find_phrase, find_related

    if not phrase.strip():
        raise InputError("give a phrase to search for")
    sql = databases_of(home).archive
    found = list(islice(find_phrase(sql, caller, phrase), limit + 1))
    matches, has_more = found[:limit], len(found) > limit
    related = [] if found else find_related(sql, caller, phrase)[:limit]
    lines = [] if found else ["No archived text holds that phrase."]
    if related:
        lines.append("These match its words best:")
    for match in (*matches, *related):
        place = f"{match.pointer}:{match.line}" if match.pointer else match.held_by[0]
        lines.append(f"{place}: {printable(match.excerpt)}")
    if holders := sorted({holder for match in matches for holder in match.held_by}):
        lines.append(f"Held by: {' '.join(holders)}")
    if has_more:
        lines.append("There are more; raise --limit.")
    value = {"matches": list(map(asdict, matches)), "more": has_more, "related": list(map(asdict, related))}
    answer(as_json, value, "\n".join(lines))


def verify(caller: Caller = None, as_json: AsJson = False, home: Home = None) -> None:
    """Check every text against its SHA-256. Exits with 1 if anything is damaged or missing."""
    from gateway.ledger.wording import count
    from gateway.storage import inventory
    from gateway.storage.databases import databases_of

    checked, faults = inventory.verify(databases_of(home).archive, caller)
    lines = [*faults, f"Checked {count(checked, 'text')}: {count(len(faults), 'fault')}."]
    if faults:
        lines.append("A recall restores a text from the client's history. To drop the rest: gateway archive forget ID")
    answer(as_json, {"texts": checked, "faults": faults}, "\n".join(lines))
    raise typer.Exit(1 if faults else 0)


def cleanup(apply: Apply = False, as_json: AsJson = False, home: Home = None) -> None:
    """Show what retention and the quota would delete now."""
    from cortex.settings.units import approximate_size
    from gateway.ledger.wording import count, local_time
    from gateway.settings import find_home, load_settings
    from gateway.storage.conversations import LINK_PREFIX
    from gateway.storage.databases import databases_of
    from gateway.storage.retention.archive import apply_cleanup, plan_cleanup

    sql = databases_of(home).archive
    plan = plan_cleanup(sql, load_settings(find_home(home)))
    if apply:
        apply_cleanup(sql, plan)
    names = [name for _, name in plan.holders if not name.startswith(LINK_PREFIX)]
    summary = (
        f"{'Deleted' if apply else 'Would delete'} {count(len(names), 'conversation')} and {count(plan.texts, 'text')} "
        f"({approximate_size(plan.bytes)}), unused since {local_time(max(plan.before, 0))}. "
        f"{approximate_size(plan.bytes_kept)} stay."
    )
    if not apply:
        summary += " Add --apply to delete them."
    value = {"applied": apply, "conversations": names, "texts": plan.texts, "bytes": plan.bytes}
    text = "\n".join([*names, summary]) if plan.holders or plan.texts else "Nothing to delete."
    answer(as_json, value | {"bytes_kept": plan.bytes_kept}, text)


def _forget_conversation(sql: "Sql", conversation: str, ids: list[str], caller: str | None, as_json: bool) -> None:
    from gateway.ledger.wording import count
    from gateway.storage.retention import archive

    if not (found := [holder for name in ids for holder in archive.find_holders(sql, name, caller)]):
        raise GatewayError(f"the archive holds no {conversation}; see gateway archive list")
    owners = list(dict.fromkeys(owner for owner, _ in found))
    if len(owners) > 1:
        raise InputError(f"several callers have {conversation}; give --caller {' or '.join(owners)}")
    counts = [archive.forget(sql, owner, name) for owner, name in found]
    deleted = sum(deleted_here for deleted_here, _ in counts)
    shared = sum(shared_here for _, shared_here in counts)
    text = f"Forgot {conversation} and {count(deleted, 'text')}."
    if shared:
        text += f" Kept {count(shared, 'text')} that another conversation or capsule points to."
    answer(as_json, {"deleted": deleted, "shared": shared}, text)


def _forget_caller(databases: "Databases", caller: str, as_json: bool) -> None:
    from gateway.ledger.wording import count
    from gateway.storage.keys import latest_key
    from gateway.storage.retention.archive import forget_caller

    key = latest_key(databases.keys, caller)
    conversations, texts = forget_caller(databases.archive, caller)
    if not (key or conversations or texts):
        raise InputError(f"no key is named {caller!r}, and the archive holds nothing of it; see gateway archive list")
    lines = [f"Forgot {count(conversations, 'conversation')} and {count(texts, 'text')} of {caller}."]
    if key and not key.revoked:
        lines.append(f"The key still works. To end it: gateway key revoke {caller}")
    lines.append(
        f"The ledger holds no content and is kept. To erase it: gateway ledger reset --caller {caller} --apply"
    )
    answer(as_json, {"conversations": conversations, "deleted": texts, "shared": 0}, "\n".join(lines))


def forget(
    conversation: Annotated[
        str | None, typer.Argument(help="An id from `gateway archive list`, or the client's own.")
    ] = None,
    caller: Annotated[
        str | None, typer.Option(help="Whose conversation it is. Without an id: all of theirs.", metavar="NAME")
    ] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Delete a conversation or capsule now, with every text that nothing else points to; or all of one caller's."""
    from gateway.offline.conversations import gateway_ids
    from gateway.storage.databases import databases_of

    if conversation is not None:
        ids = gateway_ids(conversation, home, caller)
        _forget_conversation(databases_of(home).archive, conversation, ids, caller, as_json)
    elif caller is not None:
        _forget_caller(databases_of(home), caller, as_json)
    else:
        raise InputError("give the id of a conversation, or --caller NAME to forget all of theirs")
