"""The Anthropic SDK through the gateway. Its base URL has no /v1.

gateway serve --mode intervene --upstream https://api.anthropic.com/v1
python examples/anthropic_sdk.py MODEL "Say hello."
"""

import os
import sys

from anthropic import Anthropic

model, question = sys.argv[1:]
client = Anthropic(base_url=os.environ.get("ANTHROPIC_BASE_URL", "http://127.0.0.1:8788"))

with client.messages.stream(model=model, max_tokens=1024, messages=[{"role": "user", "content": question}]) as stream:
    for text in stream.text_stream:
        print(text, end="", flush=True)
    print(f"\nTo see what was done: gateway inspect {stream.response.headers['x-gateway-request-id']}")
