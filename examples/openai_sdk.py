"""The OpenAI SDK through the gateway: only the base URL changes.

gateway serve --mode intervene --upstream https://api.openai.com/v1
python examples/openai_sdk.py MODEL "Say hello."
"""

import os
import sys

from openai import OpenAI

model, question = sys.argv[1:]
client = OpenAI(base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8788/v1"))

stream = client.chat.completions.create(model=model, messages=[{"role": "user", "content": question}], stream=True)
for chunk in stream:
    for choice in chunk.choices:
        print(choice.delta.content or "", end="", flush=True)
print(f"\nTo see what was done: gateway inspect {stream.response.headers['x-gateway-request-id']}")
