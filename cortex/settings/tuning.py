"""Every value that steers the router. Changing one affects later decisions only, never a prefix already sent."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cortex.settings.units import Duration, Names, Size


class Tuning(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fold: bool = Field(True, description="Fold old rounds into the archive.")
    keep_rounds: int = Field(6, ge=1, le=200, description="Newest rounds that stay whole while the window allows.")
    fold_margin: float = Field(
        1.0, ge=0.1, le=20, description="Fold once carrying old rounds has cost this many times the cache rewrite."
    )
    fold_risk: float = Field(
        0.035, ge=0, le=1, description="Most that folding may add to the bill of a conversation that ends after a fold."
    )
    log_rounds: int = Field(30, ge=1, description="Newest rounds whose log stays in view; older logs may be archived.")
    min_fold_tokens: int = Field(8_000, ge=0, description="A fold that would remove fewer tokens is left alone.")
    fold_at: float = Field(0.7, ge=0.1, le=0.95, description="Share of the window at which a fold is forced.")
    exclude_tools: Names = Field((), description="Tools whose rounds are never folded; * is a wildcard.")
    window: int | None = Field(None, ge=256, description="Context window in tokens. Unset: ask the upstream.")
    budget: int | None = Field(None, ge=256, description="Keep prompts under this many tokens.")

    thinking: Literal["auto", "pace", "off"] = Field(
        "auto", description="Retire old thinking: auto on known models only, pace on all that allow it, or off."
    )
    thinking_keep: int = Field(1, ge=0, le=20, description="Finished turns that keep their thinking.")
    thinking_batch: Size = Field(128 << 10, description="Old thinking is retired once this much has gathered.")

    sandbox: bool = Field(False, description="Archive large results on arrival and show their head and tail.")
    sandbox_general: Size = Field(10 << 10, description="Size from which sandboxing applies.")
    sandbox_read: Size = Field(50 << 10, description="The same for results that read a file.")
    compact_json: bool = Field(False, description="Send JSON results without their layout. Every value is kept.")

    check: bool = Field(True, description="Check replies, mend what is certain and ask once more for the rest.")
    think: bool = Field(False, description="Add a short program of steps to the first request of a hard task.")

    extra_rounds: int = Field(5, ge=1, le=20, description="Hidden upstream rounds allowed for one request.")
    extra_tokens: int = Field(32_000, ge=500, description="Recalled tokens allowed for one request.")
    extra_time: Duration = Field(600, description="Time after which a request starts no further recall or repair.")
    expansions: int = Field(2, ge=0, le=10, description="Times that a selection is expanded before falling back.")
