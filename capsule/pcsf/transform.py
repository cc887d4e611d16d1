"""Fits and stitches PCSF capsules. Whatever is dropped is handed back, never lost in silence."""

from collections.abc import Iterator
from dataclasses import replace

from capsule.pcsf.syntax import CAPS, MAX_CHARS, Chain, Entry, Pcsf, crc32
from capsule.records import CapsuleError


def _dropping_order(capsule: Pcsf) -> Iterator[int]:
    """Positions of entries, least valuable first. Open work goes from its end, and other layers from their oldest."""

    def layer(number: int) -> list[int]:
        return [at for at, entry in enumerate(capsule.entries) if entry.layer == number]

    def open_work(priority: str) -> list[int]:
        return [at for at in reversed(layer(5)) if capsule.entries[at].fields[2] == priority]

    preferences = layer(4)
    yield from open_work("LOW")
    yield from preferences[:-1]
    yield from layer(3)
    yield from open_work("MED")
    yield from layer(2)
    yield from open_work("HIGH")
    yield from preferences[-1:]
    yield from layer(1)


def _trimmed(capsule: Pcsf) -> tuple[Pcsf, list[Entry]]:
    order = list(_dropping_order(capsule))
    held = {number: len(capsule.layer(number)) for number in CAPS}
    kept = dict(enumerate(capsule.entries))
    dropped = []
    for at in order:
        layer = kept[at].layer
        if held[layer] > CAPS[layer]:
            held[layer] -= 1
            dropped.append(kept.pop(at))
    for at in order:
        if at in kept and len(str(replace(capsule, entries=tuple(kept.values())))) > MAX_CHARS:
            dropped.append(kept.pop(at))
    return replace(capsule, entries=tuple(kept.values())), dropped


def fit(capsule: Pcsf, for_stamp: bool = False) -> tuple[Pcsf, list[Entry]]:
    """The capsule within its limits, and what that cost. L1 and the SEED are never dropped."""
    fitted, dropped = _trimmed(replace(capsule, stamped=capsule.stamped or for_stamp))
    if len(str(fitted)) > MAX_CHARS or any(entry.layer == 1 for entry in dropped):
        raise CapsuleError(f"L1 and SEED alone exceed {MAX_CHARS} characters or {CAPS[1]} entries; shorten them")
    return replace(fitted, stamped=capsule.stamped), dropped


def stamp(capsule: Pcsf) -> Pcsf:
    stamped = replace(capsule, stamped=True)
    if len(str(stamped)) > MAX_CHARS:
        raise CapsuleError("no room for the INTEGRITY line; run `gateway capsule fit --for-stamp` first")
    return stamped


def _topic(entry: Entry) -> tuple[int, str]:
    """What an entry is about. A fact and a ruled-out option with the same words are one topic."""
    subject = entry.fields[1] if entry.layer in (1, 5) else entry.fields[0]
    layer = 1 if entry.layer == 2 else entry.layer
    return layer, " ".join(subject.lower().rstrip(".").split())


def stitch(old: Pcsf, new: Pcsf) -> tuple[Pcsf, list[Entry]]:
    """One stamped successor of both, and the entries that were overruled or had no room."""
    topics, repeated = set(map(_topic, new.entries)), set(new.entries)
    has_next = any(entry.fields[0] == "NEXT" for entry in new.layer(5))

    def is_overruled(entry: Entry) -> bool:
        return _topic(entry) in topics or (has_next and entry.layer == 5 and entry.fields[0] == "NEXT")

    carried = replace(old, entries=tuple(entry for entry in old.entries if not is_overruled(entry)))
    entries = [entry for number in range(1, 5) for entry in carried.layer(number) + new.layer(number)]
    entries += new.layer(5) + carried.layer(5)
    hops = 1 + max(each.chain.hops if each.chain else 0 for each in (old, new))
    origin = old.chain.origin if old.chain else crc32(str(replace(old, stamped=False)))
    merged, dropped = _trimmed(Pcsf(new.seed, tuple(dict.fromkeys(entries)), Chain(hops, origin), stamped=True))
    if len(str(merged)) > MAX_CHARS:
        raise CapsuleError("the new SEED leaves no room for the CHAIN and INTEGRITY lines; shorten it")
    return merged, [entry for entry in old.entries if is_overruled(entry) and entry not in repeated] + dropped
