"""opencode. It merges many files and a catalogue, so it is asked for the result. OPENCODE_CONFIG_CONTENT beats them."""

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.errors import GatewayError, InputError
from gateway.files import as_text
from gateway.launch.base import ANTHROPIC, OPENAI, Launch, json_file, json_table, table
from gateway.launch.routes import upstream_at

_INLINE = "OPENCODE_CONFIG_CONTENT"
_ANSWER_S = 120
# The packages that speak one of the gateway's formats, with the URL that each takes when it is given none.
_PACKAGES = {
    "@ai-sdk/anthropic": f"{ANTHROPIC}/v1",
    "@ai-sdk/openai": OPENAI,
    "@ai-sdk/openai-compatible": "",
    "@ai-sdk/cerebras": "https://api.cerebras.ai/v1",
    "@ai-sdk/groq": "https://api.groq.com/openai/v1",
    "@ai-sdk/mistral": "https://api.mistral.ai/v1",
    "@ai-sdk/xai": "https://api.x.ai/v1",
    "@openrouter/ai-sdk-provider": "https://openrouter.ai/api/v1",
}
_URL_VARIABLES = {"@ai-sdk/anthropic": "ANTHROPIC_BASE_URL", "@ai-sdk/openai": "OPENAI_BASE_URL"}
_PRINTED_OBJECT = re.compile(r"^\{$.*?^\}$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Opencode:
    """The installed program, as it would start in a folder."""

    program: Path
    environment: Mapping[str, str]
    folder: Path
    is_pure: bool = False
    """Without plug-ins."""

    def providers(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Its merged settings, and each provider in use with its base URL. One that must go direct has an empty URL."""
        # One after the other: two that start together race to migrate its database.
        configs, models = self._ask("debug config"), self._ask("models --verbose")
        config = configs[-1] if configs else {}
        apis: dict[str, list[dict[str, Any]]] = {}
        for model in models:
            apis.setdefault(str(model.get("providerID")), []).append(table(model, "api"))
        return config, {provider: self._provider_url(config, provider, own) for provider, own in apis.items()}

    def is_subscription(self, provider: str) -> bool:
        """Its plug-in chooses the URL, whatever the settings say."""
        data = Path(self.environment.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return table(json_file(data / "opencode/auth.json"), provider).get("type") == "oauth"

    def _provider_url(self, config: dict[str, Any], provider: str, apis: list[dict[str, Any]]) -> str:
        if not any(api.get("npm") in _PACKAGES for api in apis):
            return ""
        url = str(table(config, "provider", provider, "options").get("baseURL") or "")
        listed = set(map(self._model_url, apis))
        if not url and len(listed) == 1 and not self.is_subscription(provider):
            url = listed.pop()
        return "" if "${" in url else url

    def _model_url(self, api: dict[str, Any]) -> str:
        package = api.get("npm", "")
        by_variable = self.environment.get(_URL_VARIABLES.get(package, ""))
        return str(api.get("url") or by_variable or _PACKAGES.get(package, ""))

    def _ask(self, question: str) -> list[dict[str, Any]]:
        command = [str(self.program), *question.split()]
        if self.is_pure:
            command.append("--pure")
        # With inline settings, opencode does not create a settings file. Into a pipe, it cuts long output short.
        environment = {_INLINE: "{}", **self.environment, "PWD": str(self.folder.resolve())}
        with tempfile.TemporaryFile() as output:
            try:
                asked = subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.PIPE,
                    cwd=self.folder,
                    env=environment,
                    timeout=_ANSWER_S,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise GatewayError(f"`opencode {question}` did not finish within {_ANSWER_S} s") from None
            if asked.returncode:
                raise GatewayError(f"`opencode {question}` failed: {asked.stderr.decode(errors='replace').strip()}")
            output.seek(0)
            printed = as_text(output.read(), f"opencode {question}")
        return [json_table(text, f"opencode {question}") for text in _PRINTED_OBJECT.findall(printed)]


def _project_folder(launch: Launch) -> Path:
    if given := launch.value("--dir"):
        return Path(given)
    if launch.arguments and not launch.has("run") and Path(launch.arguments[0]).is_dir():
        return Path(launch.arguments[0])
    return Path()


def _starting_provider(launch: Launch, config: dict[str, Any], urls: dict[str, str]) -> str:
    agent = table(config, "agent", launch.value("--agent") or str(config.get("default_agent", "build")))
    model = launch.value("-m", "--model") or agent.get("model") or config.get("model") or ""
    candidates = [str(model).partition("/")[0]] if model else list(table(config, "provider") or urls)
    if len(candidates) != 1:
        raise InputError("--upstream replaces one of opencode's providers; say which with its -m PROVIDER/MODEL")
    return candidates[0]


def _open_with_resume(launch: Launch) -> None:
    prompt = launch.resume_argument()
    if launch.has("run"):
        launch.arguments += [prompt] if "--" in launch.arguments else ["--", prompt]
    else:
        launch.add("--prompt=" + " ".join([prompt, *launch.take("--prompt")]))


def point(launch: Launch) -> None:
    opencode = Opencode(launch.program, launch.environment, _project_folder(launch), launch.has("--pure"))
    config, urls = opencode.providers()
    upstreams = {name: upstream_at(url, f"opencode's provider {name}") for name, url in urls.items() if url}
    if launch.upstream:
        replaced = _starting_provider(launch, config, urls)
        if opencode.is_subscription(replaced):
            raise InputError(f"--upstream cannot replace {replaced}, whose subscription login chooses its own URL")
        upstreams[replaced] = launch.upstream
    inline = json_table(launch.environment.get(_INLINE, ""), _INLINE)
    for name, upstream in upstreams.items():
        options = table(inline, "provider", name, "options") | {"baseURL": launch.routes.to(upstream)}
        inline["provider"] = table(inline, "provider") | {name: table(inline, "provider", name) | {"options": options}}
    launch.environment[_INLINE] = json.dumps(inline)
    if launch.resume:
        _open_with_resume(launch)
