"""Made-up conversations, and the capsules of them."""

import json

from capsule.continuation import compile_capsule
from capsule.extract import extract
from capsule.passages import Source
from cortex.model.conversation import Call, Message, Result, Role, Text


def user(text):
    return [Message(Role.USER, (Text(text),))]


def reply(text):
    return [Message(Role.ASSISTANT, (Text(text),))]


def output(text):
    return [Message(Role.TOOL, (Result("", text),))]


def call(tool, result="ok", error=False, **arguments):
    request = Message(Role.ASSISTANT, (Call("c", tool, json.dumps(arguments)),))
    return [request, Message(Role.TOOL, (Result("c", result, error),))]


GOAL = user("Build an importer for the sensor archive.")


def found(messages, kind):
    return {record.text: record.status for record in extract(Source(messages)).records if record.kind is kind}


def compiled(messages, budget=3_000):
    source = Source(messages)
    return compile_capsule(extract(source), source, budget)


def section(messages, heading, budget=3_000):
    return compiled(messages, budget).prompt.partition(f"## {heading}")[2].partition("\n\n")[0]
