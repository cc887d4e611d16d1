"""A scripted model that takes any real client through one long task, in that client's own tools."""

import json
from itertools import count

from starlette.responses import Response

from archive.pointer import pointers_in
from cortex.model.conversation import Call, Role
from cortex.model.recall_tool import RECALL_TOOL
from gateway.demo.answers import BODIES, Say
from gateway.errors import HttpError

PROMPTS = (
    "Survey the logs, then change red to blue in notes.txt.",
    "Survey more.",
    "Finish.",
    "What did the first log say?",
)
FACT = "the keeper waters the ferns before dawn"
ERRAND = "RequestKind: look at the last log."
READS_A_TURN = 28
_LOGS = 3 * READS_A_TURN


def lay_out(work):
    for number in range(_LOGS):
        lines = [f"entry {line} of log {number} says that all is well in the hall and the yard" for line in range(150)]
        lines[75] = FACT if number == 0 else lines[75]
        (work / f"log{number}.txt").write_text("\n".join(lines), encoding="utf-8")
    (work / "notes.txt").write_text("colour: red\n", encoding="utf-8")


def as_item(asked, name, item):
    """A Responses reply with an item that the scripted provider cannot write."""
    body = BODIES["responses"](asked.answer(Say(), name)) | {"output": [item | {"status": "completed"}]}
    events = [
        {"type": "response.created", "response": body | {"output": [], "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": body["output"][0]},
        {"type": "response.completed", "response": body},
    ]
    frames = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response("".join(frames), media_type="text/event-stream")


class Task:
    """`main` holds the requests of the main conversation, hidden rounds included."""

    def __init__(self, client, work):
        self.client, self.work = client, work
        self.main, self.errands, self.recalled = [], [], []
        self._ids, self._logs, self._steps = count(), count(), self._script()

    def __call__(self, asked):
        if not asked.tools:
            return Say("A survey of logs")
        if self._is_errand(asked):
            self.errands.append(asked)
            return Say("All is well.") if len(self.errands) > 1 else self._say(self._read(_LOGS - 1))
        self.main.append(asked)
        try:
            return next(self._steps)
        except Exception as error:  # Clients retry a 500 for minutes.
            raise HttpError(400, "off_script", f"the task cannot go on: {error!r}") from error

    @staticmethod
    def _is_errand(asked):
        return not any(PROMPTS[0] in message.text for message in asked.messages if message.role is Role.USER)

    def _call(self, name, **arguments):
        return Call(f"call_{next(self._ids)}", name, json.dumps(arguments, indent=1))

    def _say(self, *calls, text=""):
        return Say(text, calls, thinking=f"Thought number {next(self._ids)}.")

    def _shell(self, command):
        arguments = {"cmd": command, "login": False}
        if "exec_command" in self.main[-1].tools:
            return self._call("exec_command", **arguments)
        return Call(f"call_{next(self._ids)}", "exec", f"text(await tools.exec_command({json.dumps(arguments)}))", True)

    def _open(self, name):
        if self.client == "codex":
            return self._shell(f"cat {name}")
        tool, key = {"claude": ("Read", "file_path"), "opencode": ("read", "filePath"), "pi": ("read", "path")}[
            self.client
        ]
        return self._call(tool, **{key: str(self.work / name)})

    def _read(self, number):
        return self._open(f"log{number}.txt")

    def _edit(self):
        path = str(self.work / "notes.txt")
        match self.client:
            case "claude":
                return self._call("Edit", file_path=path, old_string="red", new_string="blue")
            case "opencode":
                return self._call("edit", filePath=path, oldString="red", newString="blue")
            case "pi":
                return self._call("edit", path=path, edits=[{"oldText": "red", "newText": "blue"}])
        patch = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-colour: red\n+colour: blue\n*** End Patch\n"
        if "apply_patch" in self.main[-1].tools:
            return Call(f"call_{next(self._ids)}", "apply_patch", patch, freeform=True)
        return self._shell(f"apply_patch <<'END'\n{patch}END")

    def _rewritten_calls(self):
        """Calls that Claude Code tidies before it sends them back."""
        if self.client == "claude":
            yield self._call("Bash", command=f"cd {self.work} && ls notes.txt")
            yield self._call("Write", file_path=str(self.work / "new.py"), content="x = 1  \n")

    def _codex_item(self, kind, **fields):
        name = f"call_{next(self._ids)}"
        return as_item(self.main[-1], name, {"type": kind, "id": f"item_{name}", "call_id": name} | fields)

    def _codex_call(self, namespace, name, **arguments):
        return self._codex_item("function_call", namespace=namespace, name=name, arguments=json.dumps(arguments))

    def _habits(self):
        """Tools that are added mid-way, and a sub-agent."""
        errand = {"description": "Look", "prompt": ERRAND}
        if self.client == "claude":
            yield self._say(self._call("ToolSearch", query="select:CronList"))
            yield self._say(self._call("CronList"))
            yield self._say(self._call("Agent", **errand, subagent_type="general-purpose", run_in_background=False))
        elif self.client == "opencode":
            todo = {"content": "Survey", "status": "in_progress", "priority": "high"}
            yield self._say(self._call("todowrite", todos=[todo]))
            yield self._say(self._call("task", **errand, subagent_type="general"))
        elif "tool_search" in self.main[-1].tools:
            yield self._codex_item("tool_search_call", execution="client", arguments={"query": "spawn_agent wait"})
            yield self._codex_call("multi_agent_v1", "spawn_agent", message=ERRAND)
            agent = json.loads(self.main[-1].results[-1].text)["agent_id"]
            yield self._codex_call("multi_agent_v1", "wait_agent", targets=[agent], timeout_ms=60_000)
        elif self.client == "codex":
            yield self._codex_call("collaboration", "spawn_agent", message=ERRAND, task_name="look", fork_turns="none")
            yield self._codex_call("collaboration", "wait_agent", timeout_ms=60_000)

    def _survey(self, reads):
        for step in range(reads):
            yield self._say(self._read(next(self._logs)), text="On to the next." if step % 2 else "")

    def _recall(self, *beside, **wish):
        call = self._call(RECALL_TOOL.name, **wish)
        yield self._say(call, *beside, text="Let me look that up.")
        self.recalled += [result.text for result in self.main[-1].results if result.call_id == call.id]

    def _script(self):
        yield from self._survey(READS_A_TURN)
        yield self._say(text="That was the first part.")

        yield from self._survey(READS_A_TURN // 2)
        yield self._say(text="That was the second part.")

        yield from self._survey(2)
        yield from self._habits()
        yield self._say(self._open("notes.txt"))
        yield from self._recall(query="keeper ferns")
        yield self._say(self._edit(), text="Now the edit.")
        for call in self._rewritten_calls():
            yield from self._recall(query="keeper ferns")
            yield self._say(call)
        yield from self._survey(READS_A_TURN - 2)
        yield self._say(text="That was the last part.")

        yield from self._survey(2)
        yield from self._recall(self._read(next(self._logs)), query="keeper ferns")
        yield from self._recall(id=pointers_in(self.recalled[-1])[0])
        yield self._say(text=f"It said: {FACT}." if FACT in self.recalled[-1] else "I could not recall it.")
