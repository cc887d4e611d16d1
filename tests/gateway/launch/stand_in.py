"""Stands in for a client: reports how it was started, and makes the requests that STAND_IN_POSTS lists.

A request's URL is a template over the variables and what the arguments and their files hold.
"""

import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

arguments, environment = sys.argv[1:], dict(os.environ)
if (answer := environment.get(f"STAND_IN_{'_'.join(arguments[:2]).replace('-', '').upper()}")) is not None:
    print(answer)
    sys.exit()

paths = {argument: argument.removeprefix("@").removeprefix("--read=") for argument in arguments}
files = {argument: Path(path).read_text(encoding="utf-8") for argument, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113
known = dict(environment)
for argument in [*json.loads(environment.get("AIDER_SET_ENV", "[]")), *arguments]:
    name, _, value = argument.removeprefix("--set-env=").partition("=")
    known[name.replace(".", "_")] = value
for text in files.values():
    if text.startswith("const GATEWAY"):
        known["GATEWAY"] = text.split('"')[1]
for name, provider in json.loads(environment.get("OPENCODE_CONFIG_CONTENT", "{}")).get("provider", {}).items():
    known[name] = provider["options"]["baseURL"]

if account := environment.get("STAND_IN_ACCOUNT"):
    "host".encode("idna")  # Loaded now, since the other account may be unable to read this Python.
    os.setuid(int(account))

statuses = []
for url, headers, body in json.loads(environment.get("STAND_IN_POSTS", "[]")):
    request = urllib.request.Request(url.format_map(known), json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            response.read()
            statuses.append(response.status)
    except urllib.error.HTTPError as error:
        statuses.append(error.code)
print(json.dumps({"arguments": arguments, "environment": environment, "files": files, "statuses": statuses}))
