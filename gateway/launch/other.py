"""Any other command: the variables that OpenAI's and Anthropic's SDKs and LiteLLM read."""

from gateway.errors import InputError
from gateway.launch.base import ANTHROPIC, OPENAI, Launch


def point(launch: Launch) -> None:
    if launch.resume:
        raise InputError(
            f"--resume cannot know how {launch.program.name} takes a prompt; "
            "hand it the output of `gateway capsule resume`, and its pointers can be recalled all the same"
        )
    environment = launch.environment
    for names, default, url_for in (
        (("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI, launch.openai_url),
        (("ANTHROPIC_BASE_URL",), ANTHROPIC, launch.anthropic_url),
    ):
        shared = next(filter(None, map(environment.get, names)), default)
        environment |= {name: url_for(environment.get(name) or shared, name) for name in names}
