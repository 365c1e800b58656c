import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from faultside_classifier._core.prices import cost
from faultside_classifier._core.settings import Price
from faultside_collector._dialects import read_step
from faultside_collector._steps import Usage
from tests.support.traces import Story, verdict_of

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def call(model, provider=None, usage=None):
    story = Story().say("Hello.")
    step = read_step(story.spans[-1])
    step.model, step.provider, step.usage = model, provider, usage or Usage(1000, 100)
    step.start_ns = int(NOON.timestamp()) * 10**9
    return step


@pytest.mark.parametrize("seller", ["anthropic", "openai", "google", "deepseek"])
@pytest.mark.parametrize("prompt", [9_000, 400_000])
def test_list_prices_are_the_librarys_with_caches_and_long_prompts(seller, prompt):
    usage = genai_prices.Usage(input_tokens=prompt, output_tokens=700, cache_read_tokens=3000, cache_write_tokens=2000)
    models = next(provider.models for provider in providers if provider.id == seller)
    ours = {m.id: cost(call(m.id, seller, Usage(prompt, 700, 3000, cache_write_tokens=2000)), {}) for m in models}
    priced = {model: dollars for model, dollars in ours.items() if dollars is not None}
    assert len(priced) > len(ours) / 2
    for model, dollars in priced.items():
        theirs = genai_prices.calc_price(usage, model, provider_id=seller, genai_request_timestamp=NOON)
        assert dollars == pytest.approx(float(theirs.total_price)), model


@pytest.mark.parametrize(
    ("model", "provider", "is_priced"),
    [
        ("gpt-4o-2024-08-06", None, True),
        ("openai/gpt-4o", "litellm", True),
        ("models/gemini-2.5-pro", "gcp.gemini", True),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "strands-agents", True),
        ("claude-sonnet-4-5", "openai", True),
        ("deepseek-r1:7b", "openai", False),
        ("ollama_chat/gpt-oss-20b", None, False),
        ("gpt-oss-20b", "vllm", False),
        ("our-own-model", "openai", False),
        (None, None, False),
    ],
)
def test_a_model_is_known_by_any_of_its_names_unless_it_is_self_hosted(model, provider, is_priced):
    assert (cost(call(model, provider), {}) is not None) is is_priced


def test_the_span_comes_before_the_settings_and_those_before_the_list():
    prices = {"gpt-4o": Price(10, 20, cached_input=1, cache_write=15)}
    assert cost(call("gpt-4o", usage=Usage(1000, 100, cost_usd=7)), prices) == 7
    usage = Usage(1000, 100, 500, cache_write_tokens=200)
    assert cost(call("gpt-4o-2024-08-06", usage=usage), prices) == (300 * 10 + 500 + 200 * 15 + 100 * 20) / 1e6


def test_a_verdict_names_the_models_that_its_cost_leaves_out():
    spans = Story().say("Hm.", usage__input_tokens=5).say("Hi.", usage__input_tokens=5, response__model="gpt-4o").end()
    verdict = verdict_of(spans)
    assert (verdict.cost_usd > 0, verdict.unpriced_models) == (True, ["scripted"])


def test_the_price_list_is_not_loaded_at_the_start():
    code = "import sys, faultside_classifier._core.prices; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
