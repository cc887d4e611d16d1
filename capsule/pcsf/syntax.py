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
        return (": " if self.layer in (3, 4) else " | ").join(self.fields)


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
    faults = []
    if len(text) > MAX_CHARS:
        rule = "size" if len(text) > MAX_INPUT_CHARS else "length"
        faults.append(Fault(text.count("\n", 0, MAX_CHARS) + 1, rule, f"{len(text)} characters, over {MAX_CHARS}"))
        if rule == "size":
            return Pcsf(""), faults
    lines = text.split("\n")[:-1]
    if not (header := _HEADER.fullmatch(lines[0])):
        faults.append(Fault(1, "header", "the first line must be PCSF v1, PCSF v1.1 or PCSF v1.2"))
    entries: list[Entry] = []
    seed, chain, stamped, place, count = "", None, False, 0, 0
    for number, line in enumerate(lines[1:], 2):
        problem = None
        if odd := re.search(r"[^ -~]", line):
            problem = "ascii", f"U+{ord(odd[0]):04X} in column {odd.start() + 1} is not printable ASCII"
        elif not line or line != line.strip():
            problem = "spacing", "a line may not be empty, or begin or end with a space"
        elif opened := _LAYER.fullmatch(line):
            problem = None if int(opened[1]) > place else ("order", "layers come once each, in order, before SEED")
            place, count = int(opened[1]), 0
        elif "|" not in line and line.startswith("CHAIN: "):
            found = _CHAIN.fullmatch(line) if number == 2 else None
            chain = Chain(int(found[1]), found[2]) if found else None
            problem = None if found else ("chain", "expected CHAIN: hops=N origin=<8 hex digits>, on line 2")
        elif "|" not in line and _SEED.fullmatch(line):
            problem = ("seed", "there must be exactly one SEED") if seed else None
            seed, place = line.removeprefix("SEED: "), _SEED_PLACE
        elif "|" not in line and line.startswith("INTEGRITY: "):
            stamped = True
            if number < len(lines) or not _STAMP.fullmatch(line):
                problem = "stamp", "expected INTEGRITY: crc32=<8 hex digits> chars=N, on the last line"
            elif line != (actual := _stamp_of(text[: -len(line) - 1])):
                problem = "integrity", f"changed since it was stamped; the text has {actual.partition(' ')[2]}"
        elif place not in _ENTRIES:
            problem = "order", "text outside the layers [L1] to [L5]"
        elif fields := _ENTRIES[place][0].fullmatch(line):
            entries.append(Entry(place, fields.groups()))
            count += 1
            problem = ("cap", f"L{place} holds at most {CAPS[place]} entries") if count == CAPS[place] + 1 else None
        else:
            problem = "entry", f"an L{place} entry reads {_ENTRIES[place][1]}"
        if problem:
            faults.append(Fault(number, *problem))
    if not seed:
        faults.append(Fault(len(lines), "seed", "there must be exactly one SEED, with text and without a |"))
    return Pcsf(seed, tuple(entries), chain, stamped, header[1] if header else ""), faults
