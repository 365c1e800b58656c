"""Memory: stores that fail or go back in time, and what the model puts in them."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import described, exchange, is_outage, is_unreachable
from faultside_classifier._core.facts.ledger import faults, with_faults
from faultside_classifier._core.facts.ledger.reads import failed_request, is_search
from faultside_classifier._core.facts.memory import (
    SMALL_VALUE,
    entries,
    is_cache_write,
    keyed,
    name_of,
    value_of,
    with_memory,
)
from faultside_collector._runs import Agent, Run
from faultside_collector._steps import MemoryStep, RetrievalStep, Status, ToolStep
from faultside_collector._values import identity, plain, words


def _failures(run: Run) -> list[MemoryStep | RetrievalStep]:
    steps: list[MemoryStep | RetrievalStep] = [*run.of(MemoryStep), *run.of(RetrievalStep)]
    return [step for step in steps if step.failed]


def _is_bookkeeping(write: MemoryStep, run: Run) -> bool:
    """A flag or a counter that no tool was asked to keep."""
    size = value_of(write).size or len(value_of(write).text or "")
    return 0 < size < SMALL_VALUE and not any(isinstance(above, ToolStep) for above in run.ancestors(write))


@only(_failures)
@detector("memory.backend_failure", on=MemoryStep, stability="stable", confidence=0.9, live=True, needs=["memory"])
def store_error(step: MemoryStep | RetrievalStep, run: Run) -> Hit | None:
    """A read, a search or a write raises. A remote store that is down is the environment's fault.

    A read that the agent does well without counts as recovered, and so does a write to a cache.
    """
    write = step if isinstance(step, MemoryStep) and step.write else None
    if write is None and step.error and step.error.type in ("KeyError", "LookupError") and not is_search(step):
        return None  # a lookup that raises for a missing key is a miss
    said, remote = described(step.error), failed_request(step, run)
    down = remote is not None or is_unreachable(said) or is_outage(step.error.code if step.error else None)
    alike = entries(run)[step.store, step.key] if isinstance(step, MemoryStep) else run.of(RetrievalStep)
    again = next(
        (s for s in reversed(alike[-16:]) if s.status is Status.OK and getattr(s, "write", False) == bool(write)), None
    )
    return Hit(
        step,
        f"{'Writing' if write else 'Reading'} {name_of(step) if isinstance(step, MemoryStep) else step.name} failed",
        [*([(remote, exchange(remote))] if remote else ()), (step, said)],
        recovered=again is not None and again.start_ns > step.start_ns,
        in_doubt=write is None or is_cache_write(write, run) or _is_bookkeeping(write, run),
        side="environment" if down else None,
        subject=step.store if isinstance(step, MemoryStep) else step.name,
        host=remote.host if remote else None,
        error=said,
    )


@only(with_faults)
@detector("memory.backend_failure", on=Run, stability="stable", confidence=0.85, live=True, needs=["memory"])
def write_dropped(run: Run) -> Iterator[Hit]:
    """A key is written, and its next read, in this run or a later one, finds nothing or a part."""
    return (entry.hit() for entry in faults(run, "stored", fate="lost"))


@only(with_faults)
@detector("memory.stale_read", on=Run, stability="stable", confidence=0.9, live=True, needs=["memory"])
def stale_read(run: Run) -> Iterator[Hit]:
    """A read returns an older version, or an overwritten value, from this run or another. Age alone proves nothing."""
    return (entry.hit() for entry in faults(run, "stored", fate="replaced"))


@only(with_faults)
@detector("context.foreign_content", on=Run, stability="stable", confidence=0.9, needs=["memory"])
def foreign_memory(run: Run) -> Iterator[Hit]:
    """A read returns what was stored under another key: a record that names that key, or another user's history."""
    return (entry.hit() for entry in faults(run, "stored", fate="foreign"))


@only(with_memory)
@detector("memory.lost_update", on=Run, stability="stable", confidence=0.85, live=True, needs=["memory"])
def lost_update(run: Run) -> Iterator[Hit]:
    """An agent reads a key, another writes it, and the first then overwrites it without that change."""
    for steps in keyed(run):
        read_at: dict[Agent, MemoryStep] = {}
        latest: MemoryStep | None = None
        for step in steps:
            agent = run.agent_of[step.id]
            if not step.write:
                read_at[agent] = step
                continue
            read, other, latest = read_at.get(agent), latest, step
            if read is None or other is None or run.agent_of[other.id] is agent or other.start_ns < read.end_ns:
                continue
            if _keeps(step, other, read):
                continue
            yield Hit(
                step,
                f"{agent.name} overwrote {name_of(step)}, losing a change by {run.agent_of[other.id].name}",
                [
                    (read, read.output.text or "Read."),
                    (other, other.input.text or "Written."),
                    (step, step.input.text or ""),
                ],
                in_doubt=step.input.text is None,
                subject=step.store,
                sent=other.input.text,
                arrived=step.input.text,
            )


def _keeps(write: MemoryStep, other: MemoryStep, read: MemoryStep) -> bool:
    """The write has the other's change in it, or adds to the entry instead of replacing it."""
    if write.input.text is None or other.input.text is None:
        return identity(write.input) is not None and identity(write.input) == identity(other.input)
    before, after = words(plain(read.output.text or "")), words(plain(write.input.text))
    return words(plain(other.input.text)) - before <= after or (len(before) > 1 and not before & after)
