"""A chat that is too long for a small local model. The gateway sends what the question needs.

gateway serve --mode intervene --upstream http://127.0.0.1:11434/v1
python examples/local_model.py MODEL
"""

import os
import sys

import httpx

notes = [f"Shelf {number} of the store room holds {number * 7} boxes of paper and some tape." for number in range(600)]
notes[123] = "The code of the bicycle lock is 4711."
messages = []
for note in notes:
    messages += [{"role": "user", "content": note}, {"role": "assistant", "content": "Noted."}]
messages.append({"role": "user", "content": "What is the code of the bicycle lock?"})

reply = httpx.post(
    os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8788/v1") + "/chat/completions",
    json={"model": sys.argv[1], "messages": messages},
    headers={"X-Gateway-Budget": "2000"},  # Without it, the gateway asks the server for the model's window.
    timeout=600,
    trust_env=False,
).raise_for_status()
print(reply.json()["choices"][0]["message"]["content"])
print(f"{len(messages)} messages went as {reply.json()['usage']['prompt_tokens']} tokens.")
