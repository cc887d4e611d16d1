"""A pointer names one exact text. It is derived from the text alone, so every process agrees on it."""

import base64
import hashlib
import re
from typing import NewType

Pointer = NewType("Pointer", str)

POINTER = re.compile(r"\brc_[0-9a-z]{8,}\b")


def encode(text: str) -> bytes:
    """UTF-8 that keeps lone surrogates, which JSON allows and tools do print."""
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def sha256(text: str) -> bytes:
    return hashlib.sha256(encode(text)).digest()


def pointer_of(digest: bytes) -> Pointer:
    """Fifty bits of a text's SHA-256: short in a prompt, while the store checks all 256."""
    return Pointer("rc_" + base64.b32encode(digest[:10])[:10].decode().lower())


def pointer_to(text: str) -> Pointer:
    return pointer_of(sha256(text))


def pointers_in(text: str) -> list[Pointer]:
    return [Pointer(found) for found in POINTER.findall(text)] if "rc_" in text else []
