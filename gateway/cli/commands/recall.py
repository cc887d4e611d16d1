import re
import sys
from typing import Annotated

import typer

from gateway.cli.options import Home
from gateway.errors import GatewayError, InputError


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: gateway recall rc_k3x7q2mwa5 > original.txt")(recall)


def recall(pointer: Annotated[str, typer.Argument(metavar="ID")], home: Home = None) -> None:
    """Print the exact text behind a pointer. ID@N prints it from character N on."""
    from archive.pointer import POINTER, encode
    from archive.store import Archive, scopes_holding
    from gateway.storage.databases import databases_of

    if not (asked := re.fullmatch(rf"({POINTER.pattern})(?:@([0-9]{{1,10}}))?", pointer.strip())):
        raise InputError("an id is rc_ and at least eight lower-case letters and digits")
    pointer, offset = asked[1], int(asked[2] or 0)
    sql = databases_of(home).archive
    texts = (Archive(sql, scope).get(pointer) for scope in scopes_holding(sql, pointer))
    if (text := next(texts, None)) is None:
        raise GatewayError(f"the archive holds no {pointer}")
    sys.stdout.buffer.write(encode(text[offset:]))
