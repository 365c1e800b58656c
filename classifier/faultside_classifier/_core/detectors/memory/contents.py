"""What the model puts in memory, and what it leaves there."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.memory import entries, keyed, with_memory
from faultside_collector._runs import Run
from faultside_collector._steps import MemoryStep, Status, ToolStep
from faultside_collector._values import coverage, parse_json, plain, words


@only(with_memory)
@detector("memory.state_staleness", on=Run, confidence=0.6, needs=["memory", "content"])
def memory_not_updated(run: Run) -> Iterator[Hit]:
    """A tool reports a new value for a key that was read from memory, and the key is never written."""
    remembered = {
        steps[-1].key: steps[-1] for steps in keyed(run) if steps and not steps[-1].write and steps[-1].output.whole
    }
    for tool in run.of(ToolStep) if remembered and not run.partial else ():
        seen = parse_json(tool.output.whole)
        for key, value in seen.items() if isinstance(seen, dict) else ():
            read = remembered.get(key)
            if read is None or read.hit is False or read.end_ns > tool.start_ns or isinstance(value, dict | list):
                continue
            if words(str(value)) != words(plain(read.output.text or "")):
                del remembered[key]
                yield Hit(
                    read,
                    f"{tool.name} showed that {key} has changed, and {read.store} was left with the old value",
                    [(read, read.output.text or ""), (tool, f"{key}: {value}")],
                    subject=read.store,
                )


@only(with_memory)
@detector("memory.pollution", on=Run, confidence=0.5, live=True, needs=["memory", "content"])
def raw_output_stored(run: Run, *, smallest: int = 2000) -> Iterator[Hit]:
    """A large write to memory is mostly a copy of a recent tool result."""
    recent: list[ToolStep] = []
    for step in run.steps if entries(run) else ():
        if isinstance(step, ToolStep) and len(step.output.text or "") >= smallest:
            recent = [*recent[-2:], step]
        elif isinstance(step, MemoryStep) and step.write and len(note := step.input.text or "") >= smallest:
            for tool in recent:
                result = tool.output.text or ""
                if 2 * len(note) > len(result) and (coverage(note, result) or 0) > 0.9:
                    summary = f"{len(note)} characters of {tool.name}'s output were stored in {step.store} undigested"
                    yield Hit(step, summary, [(step, note)], subject=step.store)
                    break


@only(with_memory)
@detector("memory.redundancy", on=Run, confidence=0.5, needs=["memory"])
def stored_again(run: Run, *, copies: int = 3) -> Iterator[Hit]:
    """The same words are stored several times as separate entries."""
    seen: dict[tuple[str, object], list[MemoryStep]] = {}
    for (store, key), steps in entries(run).items():
        written = [step for step in steps if step.write and step.status is Status.OK]
        for step in written if key is None else written[-1:]:
            said = frozenset(words(plain(step.input.text))) if step.input.text else step.input.fingerprint
            if said and (isinstance(said, str) or len(said) >= 3):
                seen.setdefault((store, said), []).append(step)
    for (store, _said), steps in seen.items():
        if len(steps) >= copies:
            quotes = [(step, step.input.text or "The same value.") for step in steps[:3]]
            yield Hit(
                steps[copies - 1], f"The same note was stored {len(steps)} times in {store}", quotes, subject=store
            )
