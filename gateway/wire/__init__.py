"""The wire formats, each a `Wire` that is listed here.

`request` reads and writes requests. `chat`, `messages` and `responses` know their format's items and whole replies,
and the `_stream` module beside each knows its events. `shapes` checks the types of what is read.
"""

from gateway.wire.base import Wire
from gateway.wire.chat import Chat
from gateway.wire.messages import Messages
from gateway.wire.responses import Responses

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(), Messages(), Responses())}
