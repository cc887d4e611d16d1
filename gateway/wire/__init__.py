"""The wire formats. A new one is a `Wire` in its own module, listed here."""

from gateway.wire.base import Wire
from gateway.wire.chat import Chat
from gateway.wire.messages import Messages
from gateway.wire.responses import Responses

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(), Messages(), Responses())}
