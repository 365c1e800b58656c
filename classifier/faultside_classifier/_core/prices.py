"""What a model call cost: by its span, else by the settings, else at the list price that `genai-prices` ships."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from faultside_classifier._core.settings import Price
from faultside_collector._steps import ModelStep, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MAX_NAME = 200
_HALF_HOUR_S = 1800  # off-peak prices start and end on one
_PLAUSIBLE_TIMES = range(946_684_800 // _HALF_HOUR_S, 4_102_444_800 // _HALF_HOUR_S)
_BEDROCK_ID = re.compile(r"(?:arn:aws|(?:[a-z-]{2,6}\.)?[a-z]+\.[a-z]).*")
# An open model on someone's own machine has the name of a hosted one, and not its price.
_SELF_HOSTED = re.compile(r"ollama|vllm|llama.?cpp|lm.?studio|sglang|local")
_OLLAMA_TAG = re.compile(r":(latest|[\d.x]+[bm])\b")


def cost(step: ModelStep, prices: Mapping[str, Price]) -> float | None:
    """In US dollars. None if nothing gives a price."""
    usage = step.usage
    if usage is None or usage.cost_usd is not None or not step.model:
        return usage.cost_usd if usage else None
    price = (prices and _own_price(step.model, prices)) or _list_price(step, usage)
    if price is None:
        return None
    read = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    return (
        (usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def _own_price(model: str, prices: Mapping[str, Price]) -> Price | None:
    # Providers answer with a dated name, such as gpt-4o-2024-08-06 for gpt-4o.
    dated = (name for name in prices if model.startswith(f"{name}-") and model[len(name) + 1 :][:4].isdigit())
    return prices.get(model) or prices.get(max(dated, key=len, default=""))


def _list_price(step: ModelStep, usage: Usage) -> Price | None:
    when = step.start_ns // (_HALF_HOUR_S * 10**9)
    names = (step.model or "")[:_MAX_NAME], (step.provider or "")[:_MAX_NAME]
    for start, price in _tiers(*names, when if when in _PLAUSIBLE_TIMES else None):
        if usage.input_tokens > start:
            return price
    return None


@lru_cache(maxsize=1024)
def _tiers(model: str, provider: str, half_hour: int | None) -> Sequence[tuple[int, Price]]:
    """Each price with the size of prompt above which it applies, largest first.

    The library's own calculation is exact in decimals, and takes too long to make for every call.
    """
    found = _find(model.lower(), provider.lower())
    if found is None:
        return ()
    listed = found.get_prices(datetime.fromtimestamp(half_hour * _HALF_HOUR_S, UTC) if half_hour else datetime.now(UTC))
    rates = (listed.input_mtok, listed.output_mtok, listed.cache_read_mtok, listed.cache_write_mtok)
    if listed.input_mtok is None:  # priced by something other than tokens, or not at all
        return ()
    tiers = []
    for start in sorted({-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}, reverse=True):
        prompt, reply, read, written = (_above(start, rate) for rate in rates)
        tiers.append((start, Price(prompt or 0.0, reply or 0.0, read, written)))
    return tiers


def _above(start: int, rate: Any) -> float | None:
    if hasattr(rate, "tiers"):
        rate = next((tier.price for tier in reversed(rate.tiers) if tier.start <= start), rate.base)
    return None if rate is None else float(rate)


@lru_cache(maxsize=1024)
def _find(model: str, provider: str) -> "ModelInfo | None":
    if _SELF_HOSTED.search(f"{provider} {model.rpartition('/')[0]}") or _OLLAMA_TAG.search(model):
        return None
    # Loading takes a quarter of a second, so it waits for the first call that has no other price.
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # The shared snapshot remembers every name that it is asked for, and a host program may have it updated online.
    bundled = DataSnapshot(providers=providers, from_auto_update=False)
    for name, seller in _readings(model, provider):
        with suppress(LookupError):
            return bundled.find_provider_model(name, None, seller, None)[1]
    return None


def _readings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """A span's provider may be only the client library, and a router writes the real one before a slash."""
    prefix, _, rest = model.partition("/")
    if provider:
        yield model, provider
    if _BEDROCK_ID.fullmatch(model):
        yield model, "aws"
    if rest:
        yield rest, prefix
    yield model.rpartition("/")[2], None
