"""What is public is for ever, so changing any of it must take a change here."""

import inspect
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultside
from faultside import _attributes
from faultside._facts import Facts
from faultside_collector._assembly import assemble
from faultside_collector._dialects import read_step
from faultside_collector._spans import Span
from faultside_collector._steps import Step
from tests.support.paths import ROOT

DOCS = ROOT / "docs"
NAMES = [value for name, value in vars(_attributes).items() if name.isupper() and re.match(r"\w+\.\w", value)]
KINDS = ["agent", "llm", "tool", "handoff", "memory_read", "memory_write", "retrieval", "compaction", "verifier"]
EVENTS = ["constraint", "approval", "outcome"]


def test_the_public_names():
    others = [
        "Call",
        "Stats",
        "Stopped",
        "carrier",
        "carry",
        "configure",
        "flush",
        "record",
        "resume",
        "run_id",
        "stats",
    ]
    assert sorted(faultside.__all__) == sorted(KINDS + EVENTS + others)
    modules = [path.stem for path in Path(faultside.__file__).parent.glob("[a-z]*.py")]
    assert modules == ["testing"]


def test_every_keyword_and_fact_is_documented():
    manual = (DOCS / "sdk.md").read_text()
    functions = [getattr(faultside, name) for name in (*KINDS, *EVENTS, "configure")]
    keywords = {keyword for function in functions for keyword in inspect.signature(function).parameters}
    assert [
        name for name in keywords | set(Facts.__annotations__) if not re.search(rf"[`(, ]{name}[`=,)]", manual)
    ] == []


def test_every_attribute_is_documented():
    page = (DOCS / "attributes.md").read_text()
    assert [name for name in NAMES if f"`{name}" not in page] == []


_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(
        ["", "open", "timeout", "[", '[{"role":"tool","parts":[{"type":"text","faultside.cut":true}]}]',
         '[{"role":[],"parts":[1,{"type":"tool_call","faultside.size":"x"}]}]', '[{"parts":7,"faultside.":1}]']),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["role", "parts", "type"]), inner),
    max_leaves=4,
)  # fmt: skip


@pytest.mark.parametrize("kind", [*KINDS, *EVENTS, "from a later version", 7])
@settings(deadline=None, max_examples=15)
@given(_ANYTHING, st.sampled_from([0, 2]))
def test_the_reader_takes_attributes_of_any_type(kind, value, status):
    attributes = {**dict.fromkeys(NAMES, value), "faultside.kind": kind}
    step = read_step(Span("a" * 32, "b" * 16, "c" * 16, "span", 1, 2, attributes, status_code=status))
    assert isinstance(step, Step)
    assert len(assemble("a" * 32, [step]).steps) == 1
