"""pi. An extension redirects its model requests, so every provider and login works, and keeps its own base URL.

pi chooses a provider's dialect by that URL, so replacing it would change the requests.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from gateway.files import read_text
from gateway.launch.base import ANTHROPIC, CHATGPT, OPENAI, Launch

MESSAGES, _CHAT, _RESPONSES, _CODEX = APIS = (
    "anthropic-messages",
    "openai-completions",
    "openai-responses",
    "openai-codex-responses",
)
"""pi's names for the formats that the gateway speaks."""


@dataclass(frozen=True)
class Provider:
    api: str
    url: str
    key_variables: tuple[str, ...] = ()


PROVIDERS = {
    "anthropic": Provider(MESSAGES, ANTHROPIC, ("ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN")),
    "cerebras": Provider(_CHAT, "https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",)),
    "deepseek": Provider(_CHAT, "https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "fireworks": Provider(MESSAGES, "https://api.fireworks.ai/inference", ("FIREWORKS_API_KEY",)),
    "groq": Provider(_CHAT, "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "huggingface": Provider(_CHAT, "https://router.huggingface.co/v1", ("HF_TOKEN",)),
    "kimi-coding": Provider(MESSAGES, "https://api.kimi.com/coding", ("KIMI_API_KEY",)),
    "minimax": Provider(MESSAGES, "https://api.minimax.io/anthropic", ("MINIMAX_API_KEY",)),
    "moonshotai": Provider(_CHAT, "https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY",)),
    "openai": Provider(_RESPONSES, OPENAI, ("OPENAI_API_KEY",)),
    "openai-codex": Provider(_CODEX, CHATGPT),
    "openrouter": Provider(_CHAT, "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "vercel-ai-gateway": Provider(MESSAGES, "https://ai-gateway.vercel.sh", ("AI_GATEWAY_API_KEY",)),
    "xai": Provider(_CHAT, "https://api.x.ai/v1", ("XAI_API_KEY",)),
    "zai": Provider(_CHAT, "https://api.z.ai/api/coding/paas/v4", ("ZAI_API_KEY",)),
}
"""Built-in providers that have one base URL. Setup needs them, since pi has no command that tells."""

# These must come first and take no extension; none of them calls a model.
_COMMANDS = ("install", "remove", "uninstall", "update", "list", "config")
_BASE_URL = re.compile(r'"baseUrl"\s*:\s*"([^"]+)"')


def config_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("PI_CODING_AGENT_DIR") or Path.home() / ".pi/agent").expanduser()


def _kept_urls(launch: Launch) -> list[str]:
    """Base URLs that lead to a standing gateway already."""
    models = config_folder(launch.environment) / "models.json"
    if launch.upstream or not models.is_file():
        return []
    return [url.rstrip("/") for url in _BASE_URL.findall(read_text(models)) if launch.routes.standing.keeps(url)]


def point(launch: Launch) -> None:
    if launch.arguments and launch.arguments[0] in _COMMANDS:
        return
    prefix = launch.routes.to_any(first=launch.upstream)
    constants = f"const GATEWAY = {json.dumps(prefix)};\nconst KEPT = {json.dumps(_kept_urls(launch))};\n"
    source = files(__package__).joinpath("pi_extension.js").read_text(encoding="utf-8")
    added = ["--extension", os.fspath(launch.file("cortexgate.js", constants + source))]
    if launch.resume:
        added.append(f"@{launch.file('resume.md', launch.resume)}")
    launch.arguments[:0] = added
