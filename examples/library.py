"""Fold and recall in your own agent loop. The model is a stand-in, so this needs no key and no server.

python examples/library.py
"""

import json
import re

from gateway.library import Gateway

READ = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
FILES = 12


def read(path):
    return "\n".join(f"Line {number} of {path} says nothing new." for number in range(200))


def reply(text=None, tool=None, call_id=None, **arguments):
    message = {"role": "assistant", "content": text}
    if tool:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    return {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}]}


def model(request):
    """Reads each file, and then recalls one that was folded. Your own `send` would call a provider."""
    last = request["messages"][-1]
    done = last.get("tool_call_id", "0")
    if done == "recall":
        return reply(last["content"])
    if int(done) < FILES:
        return reply(tool="read", call_id=str(int(done) + 1), path=f"file{int(done) + 1}.txt")
    pointer = re.findall(r"(rc_\w+).*file\d+\.txt", "\n".join(it["content"] or "" for it in request["messages"]))[-1]
    return reply(tool="recall_context", call_id="recall", id=pointer)


history = [{"role": "user", "content": "Read the files, then quote one that you no longer see."}]
with Gateway(in_memory=True, budget=16_000, keep_rounds=2) as gateway:
    while True:
        answer = gateway.complete({"model": "stand-in", "messages": history, "tools": [READ]}, model)
        message = answer["choices"][0]["message"]
        history.append(message)
        if not message.get("tool_calls"):
            break
        for call in message["tool_calls"]:
            text = read(**json.loads(call["function"]["arguments"]))
            history.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    report = gateway.report()["intervene"]

print(f"{report['requests']} requests, {report['folds']} folds, {report['recalls']} recall")
print("The recalled text is exact:", any(message["content"] == it["content"] for it in history[:-1]))
