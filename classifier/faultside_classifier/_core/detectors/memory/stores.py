"""Memory: stores that fail or go back in time, and what the model puts in them."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import described
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.memory import entries, keyed, with_memory
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.prose.answers import went_badly
from faultside_classifier._core.prose.recovery import may_have_hurt
from faultside_collector._runs import Agent, Run
from faultside_collector._steps import MemoryStep, ModelStep, Status
from faultside_collector._values import identity, plain, words

_RECENT = 8


def _name(step: MemoryStep) -> str:
    return f"{step.key} in {step.store}" if step.key else step.store


@only(with_memory)
@detector("memory.backend_failure", on=Run, stability="stable", confidence=0.9, live=True, needs=["memory"])
def store_error(run: Run) -> Iterator[Hit]:
    """A read or a write raises. A failed read that the agent then does well without counts as recovered."""
    for steps in entries(run).values():
        last_good = {step.write: step.start_ns for step in steps if step.status is Status.OK}
        for step in steps:
            # A lookup that raises for a missing key is a miss.
            if not step.failed or (not step.write and step.error and step.error.type in ("KeyError", "LookupError")):
                continue
            said = described(step.error)
            yield Hit(
                step,
                f"{'Writing' if step.write else 'Reading'} {_name(step)} failed",
                [(step, said)],
                recovered=last_good.get(step.write, -1) > step.start_ns or not (step.write or may_have_hurt(step, run)),
                subject=step.store,
                error=said,
            )


def _after_a_write(steps: list[MemoryStep]) -> Iterator[tuple[list[MemoryStep], MemoryStep]]:
    """Each read, with the latest writes that had finished before it began."""
    done: list[MemoryStep] = []
    for step in steps:
        if step.write:
            done = [*done[-_RECENT:], step]
        elif done and done[-1].end_ns <= step.start_ns:
            yield done, step


def _put_right(steps: list[MemoryStep], read: MemoryStep) -> bool:
    last = next(step for step in reversed(steps) if not step.write)
    return last is not read and last.hit is not False and identity(last.output) != identity(read.output)


@only(with_memory)
@detector("memory.backend_failure", on=Run, stability="stable", confidence=0.85, live=True, needs=["memory"])
def write_dropped(run: Run) -> Iterator[Hit]:
    """A key is written, and the next read of it finds nothing."""
    for steps in keyed(run):
        for done, read in _after_a_write(steps):
            write = done[-1]
            stored = not is_empty(write.input.text) and (write.input.text is not None or (write.input.size or 0) > 4)
            if read.hit is False and write.native and stored:
                yield Hit(
                    read,
                    f"{_name(read)} was written, and then could not be found",
                    [(write, write.input.text or "The write was accepted."), (read, "Not found.")],
                    recovered=_put_right(steps, read),
                    subject=read.store,
                    sent=write.input.text,
                    arrived="",
                )


def _is_older(read: MemoryStep, done: list[MemoryStep]) -> bool:
    old, new = read.revision, done[-1].revision
    if isinstance(old, int | float) and isinstance(new, int | float):
        return old < new
    if old is not None and new is not None:
        return old != new and any(write.revision == old for write in done)
    value = identity(read.output)
    return value is not None and value != identity(done[-1].input) and any(identity(w.input) == value for w in done)


@once_per_run
def _last_mentions(run: Run) -> tuple[dict[str, int], dict[str, int]]:
    """When each word was last put before a model, and when it was last said, stored or passed to a tool."""
    shown = {word: turn.step.start_ns for turn in run.turns for m in turn.fresh for word in words(plain(m.text))}
    used: dict[str, int] = {}
    for step in run.steps:
        said = step.reply.content if isinstance(step, ModelStep) and step.reply else step.input
        used.update(dict.fromkeys(words(plain(said.text or "")), step.start_ns))
    used.update(dict.fromkeys(words(plain(run.answer.text or "")), max(step.end_ns for step in run.steps)))
    return shown, used


def _went_unused(read: MemoryStep, write: MemoryStep, run: Run) -> bool:
    """The run answered, and the old value reached nobody, or the model was shown it and went by the new one."""
    if read.output.whole is None or write.input.whole is None or is_empty(run.answer.text or "") or went_badly(run):
        return False
    old, new = words(plain(read.output.whole)), words(plain(write.input.whole))
    shown, used = _last_mentions(run)

    def since(mentions: dict[str, int], wanted: set[str]) -> bool:
        return any(mentions.get(word, -1) >= read.end_ns for word in wanted)

    if since(used, old - new):
        return False
    # An old value that only lacks something has no words of its own.
    return since(used, new - old) or not (since(shown, old - new or old) or since(used, old - new or old))


@only(with_memory)
@detector("memory.stale_read", on=Run, stability="stable", confidence=0.9, live=True, needs=["memory"])
def stale_read(run: Run) -> Iterator[Hit]:
    """A read returns an older version, or an overwritten value, of a key. Age alone proves nothing."""
    for steps in keyed(run):
        for done, read in _after_a_write(steps):
            write = done[-1]
            if read.hit is not False and _is_older(read, done):
                versions = f" (version {read.revision}, not {write.revision})" if read.revision is not None else ""
                yield Hit(
                    read,
                    f"Reading {_name(read)} returned an old value{versions}",
                    [(write, write.input.text or "The newer write."), (read, read.output.text or "The older value.")],
                    recovered=_put_right(steps, read) or _went_unused(read, write, run),
                    subject=read.store,
                    sent=write.input.text,
                    arrived=read.output.text,
                )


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
                f"{agent.name} overwrote {_name(step)}, losing a change by {run.agent_of[other.id].name}",
                [
                    (read, read.output.text or "Read."),
                    (other, other.input.text or "Written."),
                    (step, step.input.text or ""),
                ],
                recovered=step.input.text is None and not went_badly(run),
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
