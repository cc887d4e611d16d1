"""Replies as models and servers really get them wrong, and sound ones that look wrong, in no wire format's terms."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from cortex.model.conversation import Call, Conversation, Message, Result, Role, Text, Thinking
from cortex.model.prompt import Options, Prompt, Reply, Stop, Tool, ToolChoice


def _object(required, **properties):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TOOLS = (
    Tool("bash", _object(["command"], command=STRING, timeout=INTEGER, background={"type": "boolean"})),
    Tool("write_file", _object(["path", "content"], path=STRING, content=STRING)),
    Tool("read_lines", _object(["path"], path=STRING, lines={"type": "array", "items": INTEGER})),
    Tool("set_todos", _object(["todos"], todos={"type": "array", "items": _object(["title"], title=STRING)})),
    Tool("sleep", _object(["seconds"], seconds={"anyOf": [{"type": "number"}, {"type": "null"}]})),
    Tool("list_jobs", _object([], state={"enum": ["running", "done"]})),
)
CITY = Options(output_schema=_object(["city", "population"], city=STRING, population=INTEGER))
OSLO = '{"city": "Oslo", "population": 717710}'
OSLO_REWRITTEN = '{"city":"Oslo","population":717710}'
TOTAL = {
    "required_output_fields": [{"name": "TOTAL", "format": "number:2dp"}, {"name": "OWNER"}],
    "no_extra_lines": True,
}
MUST_CALL = Options(tool_choice=ToolChoice.REQUIRED)
MUST_CALL_BASH = Options(tool_choice=ToolChoice.NAMED, chosen_tools=("bash",))
LIVE_POINTER = "rc_k3x7m2p5qa"
LS = ("bash", {"command": "ls"})
LS_JSON = '{"name": "bash", "arguments": {"command": "ls"}}'
LS_TAGGED = f"<tool_call>\n{LS_JSON}\n</tool_call>"


class Outcome(StrEnum):
    PASS = "pass"
    MEND = "mend"
    REASK = "re-ask"
    QUESTION = "question"
    """The model is asked whether it meant a call, and the reply has not failed."""
    FAIL = "fail"
    """Reported as failed, with no second request."""


@dataclass(frozen=True)
class Case:
    name: str
    outcome: Outcome
    kind: str | None = None
    """One of the defects that must be reported."""
    text: str = ""
    thinking: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    """Each call's name and the text of its arguments."""
    stop: Stop = Stop.FINISHED
    tools: tuple[Tool, ...] = TOOLS
    options: Options = Options()  # noqa: RUF009
    contract: dict[str, Any] | None = None
    live_pointers: tuple[str, ...] = ()
    tool_result: str | None = None
    """The request ends with this result instead of the user's words."""
    mended_text: str = ""
    mended_calls: tuple[tuple[str, dict[str, Any]], ...] = ()

    @property
    def prompt(self) -> Prompt:
        messages = [Message(Role.USER, (Text("Go ahead."),))]
        if self.tool_result is not None:
            messages.append(Message(Role.ASSISTANT, (Call("earlier", "bash", '{"command": "cat notes"}'),)))
            messages.append(Message(Role.TOOL, (Result("earlier", self.tool_result),)))
        return Prompt("model", Conversation.of(messages), self.tools, self.options)

    @property
    def reply(self) -> Reply:
        said = [part for part in (Thinking(self.thinking), Text(self.text)) if part.text]
        return Reply((*said, *(Call(f"call_{at}", *call) for at, call in enumerate(self.calls))), self.stop)


def _call(name, kind, tool, arguments, mended=None, **rest):
    """A reply of one call, which is mended to `mended` or else asked for again."""
    outcome, calls = (Outcome.MEND, (mended,)) if mended else (Outcome.REASK, ())
    return Case(name, outcome, kind, calls=((tool, arguments),), mended_calls=calls, **rest)


def _written(name, markup, *calls, before="", **rest):
    outcome = Outcome.MEND if calls else Outcome.REASK
    return Case(name, outcome, "call_in_text", before + markup, mended_text=before, mended_calls=calls, **rest)


def _doubtful(name, text):
    return Case(name, Outcome.QUESTION, "possible_call", text)


def _answer(name, kind, text, mended="", **rest):
    outcome = Outcome.MEND if mended else Outcome.REASK
    return Case(name, outcome, kind, text, mended_text=mended, **{"tools": (), "options": CITY} | rest)


# fmt: off
MALFORMED = (
    _call("bare keys", "invalid_json", "bash", '{command: "ls"}', LS),
    _call("single quotes", "invalid_json", "bash", """{'command': 'echo "it\\'s"'}""",
          ("bash", {"command": 'echo "it\'s"'})),
    _call("trailing comma", "invalid_json", "bash", '{"command": "ls",}', LS),
    _call("python constants", "invalid_json", "bash", '{"command": "True", "background": True}',
          ("bash", {"command": "True", "background": True})),
    _call("raw line break", "invalid_json", "write_file", '{"path": "a", "content": "é\n\tb"}',
          ("write_file", {"path": "a", "content": "é\n\tb"})),
    _call("fenced arguments", "invalid_json", "bash", '```json\n{"command": "ls"}\n```', LS),
    _call("empty object first", "invalid_json", "bash", '{}{"command": "ls"}', LS),
    _call("end token after arguments", "invalid_json", "bash", '{"command": "ls"}<|call|>', LS),
    _call("no arguments where none are needed", "invalid_json", "list_jobs", "", ("list_jobs", {})),
    _call("doubly encoded", "doubly_encoded", "bash", '"{\\"command\\": \\"ls\\"}"', LS),
    _call("call inside its own arguments", "wrapped", "bash", LS_JSON, LS),
    _call("number as string", "schema", "bash", '{"command": "42", "timeout": "30"}',
          ("bash", {"command": "42", "timeout": 30})),
    _call("boolean as string", "schema", "bash", '{"command": "ls", "background": "false"}',
          ("bash", {"command": "ls", "background": False})),
    _call("array as string", "schema", "read_lines", '{"path": "a", "lines": "[1, \\"2\\"]"}',
          ("read_lines", {"path": "a", "lines": [1, 2]})),
    _call("items as strings", "schema", "set_todos", '{"todos": ["{\\"title\\": \\"x\\"}"]}',
          ("set_todos", {"todos": [{"title": "x"}]})),
    _call("string in a union", "schema", "sleep", '{"seconds": "1.5"}', ("sleep", {"seconds": 1.5})),
    _call("object where a document is due", "schema", "write_file", '{"path": "a.json", "content": {"v": 2}}',
          ("write_file", {"path": "a.json", "content": '{"v":2}'})),
    _call("whole number with a point", "schema", "read_lines", '{"path": "1.0", "lines": [60.0, 1e2]}',
          ("read_lines", {"path": "1.0", "lines": [60, 100]})),
    _call("quote tokens around a value", "leaked_markup", "bash", '{"command": "<|\\"|>ls<|\\"|>"}', LS),
    _call("quote token at one end", "leaked_markup", "bash", '{"command": "<|\\"|>ls"}'),
    _call("swallowed argument", "leaked_markup", "bash", '{"command": "ls\\n<parameter=timeout>\\n7"}'),
    _call("name in the wrong case", "unknown_tool", "Bash", '{"command": "ls"}', LS),
    _call("name with a control token", "unknown_tool", "bash<|channel|>commentary", '{"command": "ls"}', LS),
    _call("name with a namespace", "unknown_tool", "functions.bash", '{"command": "ls"}', LS),
    Case("one loose call among two", Outcome.MEND, "invalid_json", "Both.", mended_text="Both.",
         calls=(("list_jobs", "{ }"), ("bash", "{'command': 'ls'}")), mended_calls=(("list_jobs", {}), LS)),

    _call("synonym for a tool", "unknown_tool", "shell", '{"command": "ls"}'),
    _call("name that fits two tools", "unknown_tool", "BASH", "{}", tools=(*TOOLS, Tool("Bash", _object([])))),
    _call("cut inside a string", "cut_off", "bash", '{"command": "rm -rf build/ca'),
    _call("cut before the last brace", "cut_off", "bash", '{"command": "ls", "timeout": 3'),
    _call("only a brace", "cut_off", "bash", "{"),
    _call("cut by the output limit", "cut_off", "write_file", '{"path": "a", "content": "def', stop=Stop.LENGTH),
    _call("cut before any argument", "cut_off", "list_jobs", "", stop=Stop.LENGTH),
    _call("no arguments where some are needed", "schema", "bash", ""),
    _call("missing argument", "schema", "write_file", '{"path": "a"}'),
    _call("unknown argument", "schema", "bash", '{"command": "ls", "cwd": "/"}'),
    _call("value outside the enum", "schema", "list_jobs", '{"state": "stopped"}'),
    _call("words where a number is due", "schema", "bash", '{"command": "ls", "timeout": "30 s"}'),
    _call("array where a command is due", "schema", "bash", '{"command": ["ls", "-l"]}'),
    _call("object where a path is due", "schema", "read_lines", '{"path": {"value": "a"}}'),
    _call("two calls run together", "invalid_json", "bash", '{"command": "ls"}{"command": "pwd"}'),
    _call("unescaped quotes", "invalid_json", "bash", '{"command": "echo "hi""}'),
    _call("ambiguous backslashes", "invalid_json", "read_lines", r'{"path": "C:\data\new"}'),
    _call("pointer written into a file", "pointer_in_call", "write_file",
          f'{{"path": "a", "content": "x\\n{LIVE_POINTER}"}}', live_pointers=(LIVE_POINTER,)),
    _call("another tool than the one named", "tool_choice", "list_jobs", "{}", options=MUST_CALL_BASH),
    _call("call where none is allowed", "tool_choice", "list_jobs", "{}", options=Options(ToolChoice.NONE)),
    Case("no call where one is required", Outcome.REASK, "tool_choice", "I would list it.", options=MUST_CALL),
    Case("cut by a tiny limit", Outcome.FAIL, "cut_off", calls=(("bash", '{"comm'),), stop=Stop.LENGTH,
         options=Options(max_output_tokens=8)),

    _written("JSON in tags", LS_TAGGED, LS, before="\n"),
    _written("two calls in tags", f"{LS_TAGGED}\n{LS_TAGGED}", LS, LS),
    _written("closing tag missing", f"<tool_call>{LS_JSON}", LS),
    _written("opening tag missing", f"{LS_JSON}\n</tool_call>", LS),
    _written("bare JSON where a call is required", LS_JSON, LS, options=MUST_CALL),
    _doubtful("bare JSON", LS_JSON),
    _doubtful("fenced JSON call", f"```json\n{LS_JSON}\n```"),
    _doubtful("markup after prose", f"Nicht ausführen.\n{LS_TAGGED}"),
    _doubtful("markup without its opener after prose", f"Looking.\n{LS_JSON}\n</tool_call>"),
    _written("function tags", "<tool_call>\n<function=bash>\n<parameter=command>\n  7\n\n</parameter>\n"
             "<parameter=timeout>\n7\n</parameter>\n</function>\n</tool_call>",
             ("bash", {"command": "  7\n", "timeout": 7}), before="<think>Check.</think>\n\n"),
    _written("function tags without the opener",
             "<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>", LS),
    _written("function tag around JSON", '<function=bash>{"command": "ls"}</function>', LS),
    _written("invoke tags", '<function_calls>\n<invoke name="bash">\n<parameter name="command">ls</parameter>\n'
             "</invoke>\n</function_calls>", LS),
    _written("DSML tags", '<｜DSML｜function_calls>\n<｜DSML｜invoke name="bash">\n<｜DSML｜parameter name="command" '
             'string="true">ls</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>', LS),
    *(_written(f"DSML tags with {mark}", f'<{mark}{wrapper}>\n<{mark}invoke name="bash">\n<{mark}parameter name='
               f'"command" string="true">7</{mark}parameter>\n<{mark}parameter name="timeout" string="false">7'
               f"</{mark}parameter>\n</{mark}invoke>\n</{mark}{wrapper}>", ("bash", {"command": "7", "timeout": 7}))
      for mark, wrapper in [("｜｜DSML｜｜", "tool_calls"), ("｜DSML｜ ", "calls"), ("|DSML|", "function_calls")]),
    _written("DeepSeek's fenced arguments", '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>bash\n'
             '```json\n{"command": "ls"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>', LS),
    _written("Gemma's tokens", '<|tool_call>call:set_todos{todos:[{title:<|"|>a "b", {c}: \\n<|"|>}]}<tool_call|>',
             ("set_todos", {"todos": [{"title": 'a "b", {c}: \\n'}]}), before="<|channel>thought\nPlan.<channel|>"),
    _written("FunctionGemma's tokens", "<start_function_call>call:bash{command:<escape>ls<escape>}<end_function_call>",
             LS),
    _written("Harmony, channel first", "<|start|>assistant<|channel|>commentary to=functions.bash <|constrain|>json"
             '<|message|>{"command":"ls"}<|call|>', LS, before="<|channel|>analysis<|message|>List.<|end|>"),
    _written("Harmony, recipient first", 'to=functions.bash<|channel|>commentary json<|message|>{"command":"ls"}', LS),
    _written("a key without its opening tag", "<tool_call>bash command</arg_key><arg_value>ls</arg_value></tool_call>",
             LS),
    _written("a key run into the name", "<tool_call>bashcommand</arg_key><arg_value>ls</arg_value></tool_call>"),
    _written("key and value tags", "<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n"
             "</tool_call>", LS),
    _written("list after a marker", f"[TOOL_CALLS][{LS_JSON}]", LS),
    _written("name after a marker", '[TOOL_CALLS]bash[ARGS]{"command": "ls"}', LS),
    _written("python tag", '<|python_tag|>{"name": "bash", "parameters": {"command": "ls"}}', LS),
    _written("section tokens", "<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0"
             '<|tool_call_argument_begin|>{"command": "ls"}<|tool_call_end|><|tool_calls_section_end|>', LS),
    _written("arguments alone for a named tool", '{"command": "ls"}', LS, options=MUST_CALL_BASH),
    _written("markup that is cut off", '<tool_call>{"name": "bash", "arguments": {"command": "rm -rf bu'),
    _written("tags that are cut off", "<function=bash>\n<parameter=command>\nls\n</parameter>\n"),
    _written("markup for an unknown tool", '<tool_call>{"name": "shell", "arguments": {}}</tool_call>'),
    _written("markup that breaks the schema", '<tool_call>{"name": "bash", "arguments": {}}</tool_call>'),
    _written("a value that runs into the next", "<function=bash>\n<parameter=command>\nls\n<parameter=timeout>\n7\n"
             "</parameter>\n</function>"),
    _written("an invoke value that runs into the next", '<invoke name="bash"><parameter name="command">ls'
             '<parameter name="timeout">7</parameter></invoke>'),
    _written("a keyed value that runs into the next", "<tool_call>bash<arg_key>command</arg_key><arg_value>ls"
             "<arg_key>timeout</arg_key><arg_value>7</arg_value></tool_call>"),
    _doubtful("calls on both sides of prose", f"{LS_TAGGED}\nAnd again.\n{LS_TAGGED}"),
    Case("call in reasoning", Outcome.MEND, "call_in_reasoning", thinking=f"I need the list.\n{LS_TAGGED}",
         mended_calls=(LS,)),

    _answer("empty answer where a format binds it", "empty", ""),
    Case("reasoning used the budget", Outcome.REASK, "empty", thinking="First,", stop=Stop.LENGTH, tool_result="ok"),
    _answer("fenced answer", "wrapped", f"```json\n{OSLO}\n```", OSLO),
    _answer("answer after think tags", "wrapped", f"<think>Norway.</think>\n{OSLO}", OSLO),
    _answer("answer after a lead-in", "wrapped", f"Here is the JSON:\n```json\n{OSLO}\n```", OSLO),
    _answer("answer in reasoning", "answer_in_reasoning", "", OSLO, thinking=OSLO),
    _answer("loose answer", "invalid_json", "{city: 'Oslo', population: 717710,}", OSLO_REWRITTEN),
    _answer("answer with a number as string", "schema", '{"city": "Oslo", "population": "717710"}', OSLO_REWRITTEN),
    _answer("answer with a caveat", "invalid_json", f"{OSLO}\nThe figure is a guess."),
    _answer("answer without a member", "schema", '{"city": "Oslo"}'),
    _answer("answer cut off", "cut_off", '{"city": "Os', stop=Stop.LENGTH),
    _answer("draft among other thoughts", "empty", "", thinking=f"Perhaps {OSLO}"),
    _answer("contract field missing", "contract", "TOTAL: 4.00", options=Options(), contract=TOTAL),
    _answer("contract format broken", "contract", "TOTAL: 4\nOWNER: ops", options=Options(), contract=TOTAL),
    _answer("contract lines in a fence", "wrapped", "```\nTOTAL: 4.00\nOWNER: ops\n```", "TOTAL: 4.00\nOWNER: ops",
            options=Options(), contract=TOTAL),
)

SOUND = (
    Case("braces inside a string", Outcome.PASS, calls=(("bash", '{ "command" : "echo }{ \\u00e9" }'),)),
    Case("JSON inside a string", Outcome.PASS, calls=(("write_file", '{"path": "a", "content": "{\\"v\\": 1}"}'),)),
    Case("whole number where any will do", Outcome.PASS, calls=(("sleep", '{"seconds": 60.0}'),)),
    Case("a search for a quote token", Outcome.PASS, calls=(("bash", '{"command": "grep <|\\"|>"}'),),
         tool_result='Strings stand between <|"|> tokens.'),
    Case("a whole call inside a value", Outcome.PASS,
         calls=(("bash", '{"command": "echo <function=bash><parameter=timeout>"}'),)),
    Case("pointer that is not live", Outcome.PASS, calls=(("bash", '{"command": "grep rc_aaaaaaaaaa"}'),),
         live_pointers=(LIVE_POINTER,)),
    Case("markup in a fence", Outcome.PASS, text=f"Qwen writes:\n```xml\n{LS_TAGGED}\n```"),
    Case("markup in inline code", Outcome.PASS, text=f"It starts `<tool_call>{LS_JSON}"),
    Case("markup in an indented block", Outcome.PASS, text=f"The input:\n\n    <tool_call>{LS_JSON}</tool_call>"),
    Case("markup that prose follows", Outcome.PASS, text=f"{LS_TAGGED}\nThat is all there is to it."),
    Case("a tag merely mentioned", Outcome.PASS, text="The parser waits for <tool_call>"),
    Case("markup repeated from a file", Outcome.PASS, text=f"Your notes:\n{LS_TAGGED}", tool_result=LS_TAGGED),
    Case("markup from an agent without tools", Outcome.PASS, text=LS_TAGGED, tools=()),
    Case("markup where no call is allowed", Outcome.PASS, text=LS_TAGGED, options=Options(ToolChoice.NONE)),
    Case("markup in reasoning before an answer", Outcome.PASS, text="No need.", thinking=LS_TAGGED),
    Case("JSON that names no tool", Outcome.PASS, text='{"name": "Ada", "arguments": {"for": 1}}'),
    Case("empty answer", Outcome.PASS),
    Case("empty answer after reasoning", Outcome.PASS, thinking="No numbers, so I output nothing."),
    Case("empty after a tool result", Outcome.PASS, tool_result="done"),
    Case("prose cut by the limit", Outcome.PASS, text="The first of", stop=Stop.LENGTH),
    Case("refusal", Outcome.PASS, stop=Stop.OTHER, options=CITY),
    Case("valid answer", Outcome.PASS, text=f" {OSLO}\n", options=CITY),
    Case("call under a contract", Outcome.PASS, calls=(("list_jobs", "{}"),), contract=TOTAL),
)
# fmt: on
