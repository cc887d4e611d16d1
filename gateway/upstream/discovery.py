"""Ask an upstream what it is and how large a model's window is. Every question may go unanswered."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from cortex.model.accounts import Prices
from gateway.errors import HttpError
from gateway.upstream.prices import listed_prices
from gateway.upstream.response import Response
from gateway.wire.jsonio import Json, dumps

Ask = Callable[[bytes, bytes, float], Awaitable[Response]]
"""Given a path, a body or none, and a time limit in seconds, gives the response, read whole."""

_ANSWER_S = 3
_LOAD_S = 300
# A larger figure is a placeholder for no known limit, and may not even fit the ledger.
_LARGEST_WINDOW = 10**9
_SERVERS = {"llamacpp": "llama.cpp", "vllm": "vllm", "omlx": "omlx"}
_WINDOW_KEYS = ("max_model_len", "max_input_tokens", "context_length")


@dataclass(frozen=True, slots=True)
class Discovered:
    server: str = ""
    window: int | None = None
    prices: Prices | None = None


class _Asker:
    def __init__(self, ask: Ask, model: str, is_nearby: bool) -> None:
        self._ask = ask
        self._model = model
        self._is_nearby = is_nearby

    async def _json(self, target: bytes, body: Json | None = None, timeout_s: float = _ANSWER_S) -> Any:
        response = await self._ask(target, dumps(body) if body else b"", timeout_s)
        return response.json() if response.status == 200 else None

    async def model_list(self) -> Discovered:
        models = (await self._json(b"/v1/models"))["data"]
        only = models[0] if len(models) == 1 and self._is_nearby else {}
        entry = next((model for model in models if model.get("id") == self._model), None)
        server = _SERVERS.get((entry or only).get("owned_by", ""), "")
        entry = entry or (only if server else {})
        prices = listed_prices(entry.get("pricing") or {})
        return Discovered(server, next((int(entry[key]) for key in _WINDOW_KEYS if entry.get(key)), None), prices)

    async def llama_cpp(self) -> Discovered:
        return Discovered("llama.cpp", int((await self._json(b"/props"))["default_generation_settings"]["n_ctx"]))

    async def lm_studio(self) -> Discovered:
        models = (await self._json(b"/api/v1/models"))["models"]
        loaded = [(model, instance) for model in models for instance in model["loaded_instances"]]
        sizes = (i["config"]["context_length"] for model, i in loaded if self._model in (model.get("key"), i.get("id")))
        return Discovered("lm-studio", next(map(int, sizes), None))

    async def ollama(self) -> Discovered:
        running = (await self._json(b"/api/ps"))["models"]
        names = (self._model, f"{self._model}:latest")
        sizes = (model.get("context_length") for model in running if {model.get("name"), model.get("model")} & {*names})
        return Discovered("ollama", next(map(int, filter(None, sizes)), None))

    async def ollama_loaded(self) -> Discovered:
        """Ollama tells the window of a loaded model only. A request without a prompt loads it, as ours would."""
        await self._json(b"/api/generate", {"model": self._model}, _LOAD_S)
        return await self.ollama()


async def discover(ask: Ask, model: str, is_nearby: bool, may_load: bool) -> Discovered:
    asker, found = _Asker(ask, model, is_nearby), Discovered()
    local = (asker.llama_cpp, asker.ollama, asker.lm_studio) if is_nearby else ()
    for question in (asker.model_list, *local):
        try:
            found = await question()
            if found.server == "ollama" and not found.window and may_load:
                found = await asker.ollama_loaded()
        except TimeoutError:
            break
        except (HttpError, ArithmeticError, ValueError, LookupError, TypeError, AttributeError):  # Another server.
            continue
        if found.window or found.server in ("ollama", "lm-studio"):
            break
    if found.window and found.window > _LARGEST_WINDOW:
        return replace(found, window=None)
    return found
