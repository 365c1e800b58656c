"""Model calls that failed or were cut short."""

import re

from faultside_classifier._core.facts.call_errors import (
    described,
)
from faultside_collector._steps import ModelStep

_OUTPUT_LIMIT = re.compile(r"MaxTokensReached|LengthFinishReason|incomplete_details.{0,40}max_output_tokens")


def was_cut(step: ModelStep) -> bool:
    if step.finish_reason == "length" or (step.error is not None and bool(_OUTPUT_LIMIT.search(described(step.error)))):
        return True
    reached = step.max_tokens and step.usage and step.usage.output_tokens >= step.max_tokens
    return bool(reached) and step.finish_reason not in ("stop", "end_turn")
