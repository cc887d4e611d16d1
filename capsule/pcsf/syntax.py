"""Reads and prints PCSF, as `grammar.abnf` defines it."""

import re
import zlib
from dataclasses import dataclass

from archive.pointer import encode
from capsule.records import CapsuleError

MAX_CHARS = 1_200
MAX_INPUT_CHARS = 100_000
CAPS = {1: 12, 2: 8, 3: 6, 4: 5, 5: 8}
UNSTATED = "-"

_FIELD = r"([!-{}~](?:[ -{}~]*[!-{}~])?)"
_LABEL = r"([A-Z][A-Z_]*)"
_COUNT = r"([1-9][0-9]{0,8})"
_HEADER = re.compile(r"PCSF v(1(?:\.[12])?)")
_LAYER = re.compile(r"\[L([1-5])\]")
_CHAIN = re.compile(rf"CHAIN: hops={_COUNT} origin=([0-9a-f]{{8}})")
_SEED = re.compile(rf"SEED: {_FIELD}")
_STAMP = re.compile(rf"INTEGRITY: crc32=([0-9a-f]{{8}}) chars={_COUNT}")
_ENTRIES = {
    1: (re.compile(rf"{_LABEL} \| {_FIELD} \| {_FIELD}"), "TYPE | fact | reason"),
    2: (re.compile(rf"{_FIELD} \| {_FIELD} \| {_FIELD}"), "option | reason | lesson"),
    3: (re.compile(rf"{_LABEL}: {_FIELD}"), "TYPE: content"),
    4: (re.compile(rf"{_LABEL}: {_FIELD}"), "DIMENSION: state"),
    5: (re.compile(rf"{_LABEL} \| {_FIELD} \| (HIGH|MED|LOW)"), "TYPE | description | HIGH, MED or LOW"),
}
_SEED_PLACE = 6


@dataclass(frozen=True)
class Entry:
    layer: int
    fields: tuple[str, ...]

    def __str__(self) -> str:
        separator = ": " if self.layer in (3, 4) else " | "
        return separator.join(self.fields)


@dataclass(frozen=True)
class Chain:
    hops: int
    origin: str


@dataclass(frozen=True)
class Pcsf:
    seed: str
    entries: tuple[Entry, ...] = ()
    chain: Chain | None = None
    stamped: bool = False
    version: str = "1.2"

    def layer(self, number: int) -> list[Entry]:
        return [entry for entry in self.entries if entry.layer == number]

    def __str__(self) -> str:
        lines = [f"PCSF v{self.version}"]
        if self.chain:
            lines.append(f"CHAIN: hops={self.chain.hops} origin={self.chain.origin}")
        for number in CAPS:
            if entries := self.layer(number):
                lines += [f"[L{number}]", *map(str, entries)]
        body = "\n".join([*lines, f"SEED: {self.seed}", ""])
        return f"{body}{_stamp_of(body)}\n" if self.stamped else body


@dataclass(frozen=True)
class Fault:
    line: int
    rule: str
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.rule}: {self.message}"


def crc32(text: str) -> str:
    return f"{zlib.crc32(encode(text)):08x}"


def _stamp_of(body: str) -> str:
    return f"INTEGRITY: crc32={crc32(body)} chars={len(body)}"


def canonical(text: str) -> str:
    """A byte-order mark, line endings with any spaces before them, and empty last lines are no part of a capsule."""
    *ended, last = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    return "\n".join([*(line.rstrip(" \t") for line in ended), last]).rstrip("\n") + "\n"


def validate(text: str) -> list[Fault]:
    return _read(text)[1]


def check(text: str) -> list[Fault]:
    """Like `validate`, but the capsule must be stamped."""
    capsule, faults = _read(text)
    unstamped = Fault(canonical(text).count("\n"), "integrity", "no INTEGRITY line: never stamped, or cut short")
    return faults if capsule.stamped else [*faults, unstamped]


def parse(text: str, allow: tuple[str, ...] = ()) -> Pcsf:
    """Raises CapsuleError for a fault under any rule that is not in `allow`."""
    capsule, faults = _read(text)
    if faults := [fault for fault in faults if fault.rule not in allow]:
        raise CapsuleError("not a valid PCSF capsule: " + "; ".join(map(str, faults[:5])))
    return capsule


def _read(text: str) -> tuple[Pcsf, list[Fault]]:
    text = canonical(text)
    reader = _Reader(text)
    if len(text) > MAX_CHARS:
        rule = "size" if len(text) > MAX_INPUT_CHARS else "length"
        line = text.count("\n", 0, MAX_CHARS) + 1
        reader.faults.append(Fault(line, rule, f"{len(text)} characters, over {MAX_CHARS}"))
        if rule == "size":
            return Pcsf(""), reader.faults
    return reader.read(), reader.faults


class _Reader:
    """Reads on after a fault, so that one run reports them all."""

    def __init__(self, text: str) -> None:
        self.faults: list[Fault] = []
        self._text = text
        self._lines = text.split("\n")[:-1]
        self._line_number = 1
        self._entries: list[Entry] = []
        self._seed = ""
        self._chain: Chain | None = None
        self._stamped = False
        self._place = 0
        """The layer being read, or `_SEED_PLACE` after the seed."""
        self._entries_in_layer = 0

    def read(self) -> Pcsf:
        header = _HEADER.fullmatch(self._lines[0])
        if not header:
            self._fault("header", "the first line must be PCSF v1, PCSF v1.1 or PCSF v1.2")
        for line in self._lines[1:]:
            self._line_number += 1
            self._read_line(line)
        if not self._seed:
            self._fault("seed", "there must be exactly one SEED, with text and without a |")
        return Pcsf(self._seed, tuple(self._entries), self._chain, self._stamped, header[1] if header else "")

    def _fault(self, rule: str, message: str) -> None:
        self.faults.append(Fault(self._line_number, rule, message))

    def _read_line(self, line: str) -> None:
        has_fields = "|" in line
        if odd := re.search(r"[^ -~]", line):
            self._fault("ascii", f"U+{ord(odd[0]):04X} in column {odd.start() + 1} is not printable ASCII")
        elif not line or line != line.strip():
            self._fault("spacing", "a line may not be empty, or begin or end with a space")
        elif opened := _LAYER.fullmatch(line):
            self._open_layer(int(opened[1]))
        elif not has_fields and line.startswith("CHAIN: "):
            self._read_chain(line)
        elif _SEED.fullmatch(line):
            self._read_seed(line)
        elif not has_fields and line.startswith("INTEGRITY: "):
            self._read_stamp(line)
        else:
            self._read_entry(line)

    def _open_layer(self, layer: int) -> None:
        if layer <= self._place:
            self._fault("order", "layers come once each, in order, before SEED")
        self._place = layer
        self._entries_in_layer = 0

    def _read_chain(self, line: str) -> None:
        found = _CHAIN.fullmatch(line)
        if found and self._line_number == 2:
            self._chain = Chain(int(found[1]), found[2])
        else:
            self._fault("chain", "expected CHAIN: hops=N origin=<8 hex digits>, on line 2")

    def _read_seed(self, line: str) -> None:
        if self._seed:
            self._fault("seed", "there must be exactly one SEED")
        self._seed = line.removeprefix("SEED: ")
        self._place = _SEED_PLACE

    def _read_stamp(self, line: str) -> None:
        self._stamped = True
        if self._line_number < len(self._lines) or not _STAMP.fullmatch(line):
            self._fault("stamp", "expected INTEGRITY: crc32=<8 hex digits> chars=N, on the last line")
            return
        actual = _stamp_of(self._text.removesuffix(f"{line}\n"))
        if line != actual:
            self._fault("integrity", f"changed since it was stamped; the text has {actual.partition(' ')[2]}")

    def _read_entry(self, line: str) -> None:
        layer = self._place
        if layer not in _ENTRIES:
            self._fault("order", "text outside the layers [L1] to [L5]")
            return
        pattern, form = _ENTRIES[layer]
        fields = pattern.fullmatch(line)
        if not fields:
            self._fault("entry", f"an L{layer} entry reads {form}")
            return
        self._entries.append(Entry(layer, fields.groups()))
        self._entries_in_layer += 1
        if self._entries_in_layer == CAPS[layer] + 1:
            self._fault("cap", f"L{layer} holds at most {CAPS[layer]} entries")
