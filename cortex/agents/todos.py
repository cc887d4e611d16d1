"""The agent's to-do list, as its planning tools left it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cortex.agents.actions import Action
from cortex.agents.calls import argument

_TASK_NUMBER = re.compile(r"#(\d+)")
_DROPPED = ("cancelled", "deleted")


@dataclass(frozen=True, slots=True)
class Todo:
    text: str
    status: str
    """In the tools' own words: `pending`, `in_progress` or `completed`."""
    written_by: Action


def _whole_list(action: Action) -> dict[str, Todo] | None:
    value = action.call.value
    listed = value.get("todos", value.get("plan")) if isinstance(value, dict) else None
    if not isinstance(listed, list):
        return None
    todos = {}
    for entry in listed:
        if isinstance(entry, dict) and (text := entry.get("content") or entry.get("step")):
            todos[str(text)] = Todo(str(text), str(entry.get("status", "pending")), action)
    return todos


def todos_after(actions: Iterable[Action]) -> list[Todo]:
    todos: dict[str, Todo] = {}
    for action in actions:
        call = action.call
        if action.failed:
            continue
        if (listed := _whole_list(action)) is not None:
            todos = listed
        elif call.name == "TaskCreate" and (subject := argument(call, "subject")):
            number = _TASK_NUMBER.search(action.result.text)
            todos[number[1] if number else str(len(todos) + 1)] = Todo(subject, "pending", action)
        elif call.name == "TaskUpdate" and (key := argument(call, "taskid")) in todos:
            todos[key] = replace(todos[key], status=argument(call, "status") or todos[key].status)
    return [todo for todo in todos.values() if todo.status not in _DROPPED]
