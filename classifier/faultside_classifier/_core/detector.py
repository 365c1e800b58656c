"""The detector interface: one documented function that looks at one kind of edge or step."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, get_args

from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Basis, FaultSide, Stability
from faultside_collector._runs import Agent, Call, Compaction, Handoff, Run, Turn
from faultside_collector._steps import Message, Step

Need = Literal[
    "content",
    "prompts",
    "requests",
    "answers",
    "tool_list",
    "tool_spans",
    "tool_values",
    "remote_calls",
    "raw_results",
    "declarations",
    "constraints",
    "approvals",
    "memory",
    "retrievals",
    "handoffs",
    "compactions",
    "verifiers",
    "heartbeats",
    "reasoning",
]
"""Evidence without which a detector has nothing to look at."""

T = TypeVar("T")


@dataclass(slots=True, frozen=True)
class Earlier:
    """A step of an earlier run."""

    run_id: str
    span_id: str | None
    location: str | None = None


Quote = tuple[Step | Message | Earlier, str]


@dataclass(slots=True)
class Hit:
    """What a detector saw."""

    step: Step
    """Where the fault happened."""
    summary: str
    evidence: Sequence[Quote] = ()
    recovered: bool = False
    """The run got past it, or it did no harm."""
    side: FaultSide | None = None
    """Overrides the mode's usual side."""
    confidence: float | None = None
    subject: str | None = None
    host: str | None = None
    error: str | None = None
    """Error text, from which the signature is made."""
    sent: str | None = None
    arrived: str | None = None
    location: str | None = None
    """`file:line` to repair, where that is not the step's own."""
    repair: str | None = None
    """Replaces the mode's general advice."""
    explains: Sequence[Step] = ()
    """Findings at these steps are consequences of this one, even where they show first."""
    trigger: bool = False
    """It set a failure off, but is not to blame for it."""
    basis: Basis | None = None
    """Overrides the detector's."""
    in_doubt: bool = False
    """Structure shows neither harm nor repair. It stands only if the run then goes badly for no later reason."""
    origin: Earlier | None = None
    """Where the fault was made, if this run only suffered it."""


@dataclass(slots=True, frozen=True)
class Detector:
    name: str
    mode: str
    on: type
    check: Callable[..., Hit | Iterable[Hit] | None]
    doc: str
    stability: Stability
    confidence: float
    live: bool
    needs: tuple[Need, ...]
    options: Mapping[str, Any]
    """The check's keyword-only arguments with their defaults. A settings file can change them."""
    among: Callable[[Run], Collection[Any]] | None = None
    """Picks the few items that are worth checking, so that a healthy run costs next to nothing."""
    basis: Basis = "structure"


def only(among: Callable[[Run], Collection[Any]]) -> Callable[[Detector], Detector]:
    return lambda defined: replace(defined, among=among)


def detector(
    mode: str,
    *,
    on: type[T],
    stability: Stability = "preview",
    confidence: float = 0.7,
    live: bool = False,
    needs: Sequence[Need] = (),
    basis: Basis = "structure",
) -> Callable[[Callable[..., Hit | Iterable[Hit] | None]], Detector]:
    """Turn `check(item, run, *, option=default)` into a detector, named after the function.

    `on` is `Call`, `Turn`, `Handoff`, `Compaction`, `Agent`, `Run` or a step class; the check is called with each
    one in the run. On `Run` it takes the run alone. A `live` detector also sees the latest steps of a run that is
    still going, so it must rest on what is there and never on what is missing. A check that reads what people or
    models wrote as prose, tool names included, has the `basis` "wording", and never pages.
    """
    if mode not in MODES:
        raise ValueError(f"{mode!r} is not a failure mode; `faultside explain` lists them")
    if on not in (Call, Turn, Handoff, Compaction, Agent, Run) and not issubclass(on, Step):
        raise ValueError(f"on={on.__name__} is neither an edge, a step class nor Run")
    if unknown := set(needs) - set(get_args(Need)):
        raise ValueError(f"unknown needs {sorted(unknown)}; choose from {list(get_args(Need))}")

    def define(check: Callable[..., Hit | Iterable[Hit] | None]) -> Detector:
        doc = inspect.getdoc(check)
        if not doc:
            raise ValueError(f"{check.__name__} needs a docstring that says what it finds")
        options = dict(check.__kwdefaults__ or {})
        return Detector(
            check.__name__, mode, on, check, doc, stability, confidence, live, tuple(needs), options, basis=basis
        )

    return define
