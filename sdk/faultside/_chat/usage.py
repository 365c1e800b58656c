"""Reads how many tokens a call used."""

from dataclasses import dataclass

from faultside._chat.parts import Getter, first, getter
from faultside._values import list_field


@dataclass(slots=True)
class Usage:
    input_tokens: int | None = None
    """With those that were read from a cache or written to one."""
    output_tokens: int | None = None
    """With reasoning."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None


def read_usage(usage: object) -> Usage:
    get = getter(usage)
    # Anthropic, Bedrock and Langfuse count cached tokens beside the input. All others count them within it.
    read = _count(get, "cache_read_input_tokens", "cacheReadInputTokens", "input_cached_tokens", "input_cache_read")
    read = read or _count(get, "input_tokens_cache_read")
    written = _count(get, "cache_creation_input_tokens", "cacheWriteInputTokens", "input_tokens_cache_write")
    sent = _count(get, "prompt_tokens", "promptTokens", "prompt_token_count", "promptTokenCount")
    if sent is None and (sent := _count(get, "input_tokens", "inputTokens", "input")) is not None:
        sent += (read or 0) + (written or 0)
    details = getter(first(get, "prompt_tokens_details", "input_tokens_details", "input_token_details"))
    within = ("cached_tokens", "cached_input_tokens", "cachedInputTokens")
    read = read or _count(details, "cached_tokens", "cache_read") or _count(get, *within)
    read = read or _count(get, "cached_content_token_count", "cachedContentTokenCount")
    received = _count(get, "completion_tokens", "output_tokens", "completionTokens", "outputTokens", "output")
    if received is None:
        said = _count(get, "candidates_token_count", "candidatesTokenCount")
        thought = _count(get, "thoughts_token_count", "thoughtsTokenCount")
        received = said if thought is None else thought + (said or 0)
    total = Usage(sent, received, read, written or _count(details, "cache_creation"), _amount(get, "cost", "cost_usd"))
    # Anthropic leaves what its own compaction used out of the totals.
    for iteration in list_field(usage, "iterations"):
        if getter(iteration)("type") == "compaction":
            extra = read_usage(iteration)
            for name in ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"):
                if count := getattr(extra, name):
                    setattr(total, name, count + (getattr(total, name) or 0))
    return total


def _count(get: Getter, *names: str) -> int | None:
    amount = _amount(get, *names)
    return None if amount is None else int(amount)


def _amount(get: Getter, *names: str) -> float | None:
    """Files may have their numbers as text."""
    value = first(get, *names)
    if type(value) not in (int, float, str):
        return None
    try:
        return float(value) if 0 <= float(value) < 2**53 else None
    except (ValueError, OverflowError):
        return None
