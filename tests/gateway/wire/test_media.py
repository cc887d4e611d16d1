"""What images and documents cost, and that a history with them is known by the hashes that 0.1.0 gave it."""

import base64
import json
import random
import struct

import pytest

from cortex.model.image_tokens import ImageSize, image_rule
from gateway.wire import WIRES
from gateway.wire.image_headers import dimensions
from gateway.wire.request import Request
from tests.gateway.proxy.test_images import image, pdf, png

_RIFF = b"RIFF\0\0\0\0WEBP"
_JPEG_FRAME = b"\xff\xc2\0\x11\x08" + struct.pack(">HH", 800, 1280)
HEADERS = {
    "png": base64.b64decode(png(1))[:24],
    "gif": b"GIF89a" + struct.pack("<HH", 1280, 800),
    "jpeg": b"\xff\xd8\xff\xc4\0\x04ab\xff" + _JPEG_FRAME,
    "jpeg behind a thumbnail": b"\xff\xd8\xff\xe1\xff\xff" + b"\xff\xc0\0\x11\x08\0\1\0\1".ljust(65_533) + _JPEG_FRAME,
    "lossy webp": _RIFF + b"VP8 " + bytes(7) + b"\x9d\x01\x2a" + struct.pack("<HH", 1280, 800),
    "lossless webp": _RIFF + b"VP8L" + bytes(4) + b"\x2f" + struct.pack("<I", 1279 | 799 << 14),
    "extended webp": _RIFF + b"VP8X" + bytes(8) + (1279).to_bytes(3, "little") + (799).to_bytes(3, "little"),
}


def tokens_of(wire, block, model="m"):
    body = {"model": model, WIRES[wire].history_field: [{"role": "user", "content": [block]}]}
    return Request(WIRES[wire], json.dumps(body).encode()).prompt.conversation.messages[0].parts[0].tokens


@pytest.mark.parametrize("name", HEADERS)
def test_an_images_size_is_read_from_its_header(wire, name):
    assert tokens_of(wire, image(wire, base64.b64encode(HEADERS[name]).decode())) == 46 * 29


@pytest.mark.parametrize("name", HEADERS)
def test_a_damaged_header_gives_a_size_or_none(name):
    chance, header = random.Random(1), HEADERS[name]
    assert dimensions(header[:-1]) is None
    for _ in range(200):
        damaged = bytearray(header)
        damaged[chance.randrange(min(len(header), 30))] = chance.choice([0, 1, 255])
        assert min(dimensions(bytes(damaged)) or [1]) > 0


@pytest.mark.parametrize("data", ["", "é", "A", "AAAA", png(1, width=0)])
def test_an_image_of_unknown_size_has_the_usual_price(wire, data):
    assert tokens_of(wire, image(wire, data)) == 1_500


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("claude-opus-4-6", (1000, 1000), 1_296),
        ("claude-haiku-4-5-20251001", (2000, 1500), 1_568),
        ("claude-sonnet-4-20250514", (2000, 1500), 1_568),
        ("anthropic/claude-opus-4.7", (1920, 1080), 2_691),
        ("claude-sonnet-5-5", (3840, 2160), 4_784),
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1_105),
        ("gpt-4o", (4096, 8192, "low"), 85),
        ("gpt-5", (1024, 1024), 630),
        ("gpt-5.6-sol", (1920, 1080), 2_448),
        ("gpt-5.5", (3840, 2160, "original"), 9_792),
        ("gemini-3-pro", (1920, 1080), 1_120),
    ],
)
def test_each_model_has_its_providers_price(model, size, tokens):
    assert image_rule(model)(ImageSize(*size)) == tokens


def test_a_request_is_priced_for_its_own_model():
    block = image("chat", png(1, 1920, 1080))
    assert [tokens_of("chat", block, model) for model in ("claude-opus-5", "gpt-4o")] == [2_691, 1_105]


def test_a_document_is_priced_by_its_pages_or_its_text():
    text = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "word " * 9_000}}
    assert tokens_of("messages", pdf(12)) == 18_000
    assert 8_000 < tokens_of("messages", text) < 12_000


HISTORIES = {
    "messages": [
        {"role": "user", "content": [image("messages", png(0))]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [pdf(1)]}]},
    ],
    "responses": [
        {"role": "user", "content": "Go."},
        {"type": "compaction", "encrypted_content": "e"},
        {"type": "computer_call", "id": "cu", "call_id": "c", "action": {"type": "wait"}},
        {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot", "file_id": "f"}},
        {"type": "function_call", "call_id": "d", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "d", "output": [image("responses", png(1))]},
    ],
}


@pytest.mark.parametrize(
    ("name", "key"),
    [("messages", "ee5331e107053982d05eacfcebd641a6"), ("responses", "7f1e84d1b14530191202473024028060")],
)
def test_a_history_with_media_has_the_hash_that_it_had_in_0_1_0(name, key):
    body = json.dumps({WIRES[name].history_field: HISTORIES[name]}).encode()
    assert Request(WIRES[name], body).prompt.conversation.key.hex() == key
