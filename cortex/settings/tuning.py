"""Every value that steers the router. Changing one affects later decisions only, never a prefix already sent."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cortex.settings.units import Count, Duration, Factor, Names, OptionalTokens, Rounds, Share, Size, Tokens


class Tuning(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fold: bool = Field(
        True,
        description="Move old tool results into an archive that the model recalls from. Off, prompts go unchanged.",
    )
    keep_rounds: Rounds = Field(
        6,
        ge=1,
        le=200,
        description="How many of the newest rounds stay whole. A round is a reply with the results of its tool calls.",
    )
    fold_margin: Factor = Field(
        0.9,
        ge=0.1,
        le=20,
        description="How many times the cost of a fold is weighed against resending old rounds. Higher folds later.",
    )
    fold_risk: Share = Field(
        0.035,
        ge=0,
        le=1,
        description="The most that a fold may add to the bill if the conversation ends at once. Higher folds sooner.",
    )
    log_rounds: Rounds = Field(
        12,
        ge=1,
        description="How many of the newest rounds keep their own packets, with more ids. Older ones are merged.",
    )
    min_fold_tokens: Tokens = Field(
        6_000, ge=0, description="A fold must remove this much, or two thirds of it if the cache is cold."
    )
    fold_at: Share = Field(
        0.7, ge=0.1, le=0.95, description="Fold whatever it costs once a prompt fills this share of the window."
    )
    exclude_tools: Names = Field(
        (), description="Tools whose results are never folded, such as Read, mcp__*. A * stands for any text."
    )
    window: OptionalTokens = Field(
        None,
        ge=256,
        description="The context window of every model whose profile gives none. Unset, each model's own is looked up.",
    )
    budget: OptionalTokens = Field(
        None, ge=256, description="Keep every prompt under this size, even where the window has more room."
    )

    renew_cache: bool = Field(
        True, description="Keep Anthropic's cache alive through a pause, while that is likely to pay."
    )
    renewal_risk: Share = Field(
        0.07, ge=0, le=1, description="The most that keeping the cache alive may add to a conversation's bill."
    )

    thinking: Literal["auto", "pace", "off"] = Field(
        "auto",
        description="Remove old thinking from the prompt: auto where known to be safe, pace wherever allowed, or off.",
    )
    thinking_keep: Count = Field(1, ge=0, le=20, description="How many finished turns keep their thinking.")
    thinking_batch: Size = Field(
        128 << 10,
        description="Old thinking is removed only once this much has gathered, since each time costs a little.",
    )

    sandbox: bool = Field(False, description="Archive large results as they arrive, and show only their start and end.")
    sandbox_general: Size = Field(10 << 10, description="With sandbox on, a result over this size counts as large.")
    sandbox_read: Size = Field(50 << 10, description="With sandbox on, a file that was read counts as large over this.")
    compact_json: bool = Field(False, description="Send JSON results without their layout. Every value is kept.")

    check: bool = Field(True, description="Check replies, mend what is certain and ask once more for the rest.")
    think: bool = Field(False, description="Add a short program of steps to the first request of a hard task.")

    extra_rounds: Count = Field(
        5, ge=1, le=20, description="How often one request may go to the model again, for recalls and repairs."
    )
    extra_tokens: Tokens = Field(32_000, ge=500, description="How much text the model may recall during one request.")
    extra_time: Duration = Field(600, description="After this long, a request starts no further recall or repair.")
    expansions: Count = Field(
        2, ge=0, le=10, description="How often the model may ask for more of a shortened chat before all of it is sent."
    )
