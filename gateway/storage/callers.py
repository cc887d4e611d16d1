"""Who has used a home, or may."""

from gateway.storage.databases import HOME_CALLER, Databases
from gateway.storage.keys import list_keys


def known_callers(databases: Databases) -> set[str]:
    """A caller stays known after its key is gone, for as long as something of theirs is stored."""
    in_ledger = databases.ledger.query("SELECT DISTINCT caller FROM period_totals")
    in_archive = databases.archive.query("SELECT DISTINCT scope FROM conversations")
    with_keys = [key.name for key in list_keys(databases.keys)]
    return {HOME_CALLER, *with_keys, *(name for (name,) in (*in_ledger, *in_archive))}
