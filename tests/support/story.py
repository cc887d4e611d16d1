"""The made-up work that docs/guide.md shows: an agent mends the modules of a shop, one by one."""

from dataclasses import dataclass

from gateway.demo.answers import Say
from tests.support.logs import ClaudeLog
from tests.support.rig import call

MODEL = "claude-sonnet-4-6"
TASK = "Make every module of the shop compute money in cents. Never change the public API."
MODULES = [
    f"{area}_{part}"
    for part in ("totals", "refunds", "export", "import", "history")
    for area in ("cart", "invoice", "tax", "shipping", "coupon", "stock")
]
TOOLS = tuple({"name": name, "parameters": {"type": "object"}} for name in ("Read", "Edit", "Bash"))


@dataclass
class Step:
    tool: str
    arguments: dict
    result: str
    remark: str = ""


def source_of(module):
    functions = [
        f'def {module}_{number}(order):\n    """Rule {number} of {module}."""\n'
        f"    return sum(line.price * line.count for line in order.lines[{number}:])\n"
        for number in range(40)
    ]
    return "\n\n".join([f"# {module}\nUNIT = 1.0\n", *functions])


def steps_for(modules):
    for number, module in enumerate(modules):
        path, test = f"shop/{module}.py", {"command": f"pytest -q tests/test_{module}.py"}
        yield Step("Read", {"file_path": path}, source_of(module))
        yield Step("Edit", {"file_path": path, "old_string": "UNIT = 1.0", "new_string": "UNIT = 100"}, "Edited.")
        if module == "invoice_totals":
            yield Step("Bash", test, "Exit code 1\nE   AssertionError: 1998 != 1999\n1 failed, 11 passed in 0.4s")
            edit = {"file_path": path, "old_string": "int(total)", "new_string": "round(total)"}
            yield Step("Edit", edit, "Edited.", "The cause is that int() cuts off the last cent.")
        yield Step("Bash", test, f"{11 + number} passed in 0.4s")


def closing_words(modules):
    return f"{len(modules)} modules now use cents, and their tests pass. Shall I convert the stored prices too?"


def logged_work(name, modules):
    """The log that Claude Code would have written of the work."""
    log = ClaudeLog(TASK, name, cwd=f"/srv/{name}")
    for number, step in enumerate(steps_for(modules)):
        log.reply({"type": "tool_use", "id": f"t{number}", "name": step.tool, "input": step.arguments}, MODEL)
        log.user([{"type": "tool_result", "tool_use_id": f"t{number}", "content": step.result}])
    return log.say(closing_words(modules), model=MODEL).lines


def work_through(rig, folder):
    """Does the work through the gateway at `rig.url`, and names itself as Claude Code does."""
    agent = rig.agent(
        "messages",
        tools=TOOLS,
        model=MODEL,
        system=f"You are a coding agent.\n - Primary working directory: {folder}\n",
        headers={"User-Agent": "claude-cli/2.1"},
    )
    agent.user(TASK)
    for number, step in enumerate(steps_for(MODULES)):
        agent.step(Say(step.remark, [call(step.tool, f"toolu_{number}", **step.arguments)]), step.result)
    agent.step(Say(closing_words(MODULES)))
