"""Contracts and expected content, read from their files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cortex.check.contract import Contract, ContractError, Expected, parse_contract, parse_expected
from gateway.errors import InputError
from gateway.files import read_text

T = TypeVar("T")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value:
            raise ContractError(f"the key {key!r} is given twice")
    return members


def _load(path: Path, parse: Callable[[Any], T]) -> T:
    try:
        return parse(json.loads(read_text(path), object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def load_contract(path: Path) -> Contract:
    return _load(path, parse_contract)


def load_expected(path: Path) -> Expected:
    return _load(path, parse_expected)
