"""What was stored: does a later read of that key, in this run or any other, give it back?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.forms import decoded, fingerprint, is_prose, tokens_of
from faultside_classifier._core.facts.ledger.comparing import compare
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.memory import SMALL_VALUE, entries, is_cache_write, name_of, value_of
from faultside_classifier._core.facts.past import Digest, digest, recall, user_of
from faultside_classifier._core.facts.results import is_empty
from faultside_collector._runs import Run
from faultside_collector._steps import Content, MemoryStep, Status
from faultside_collector._values import identity, leaves

_MAX_KEYS = 20
_MAX_TEXT = 1000
_RECENT = 4
_KEPT_FOR_S = 1800
"""Later than this, a miss may be an entry's expiry."""
_PERSONAL = 200


@dataclass(slots=True)
class _Write:
    source: MemoryStep | Earlier
    value: Content
    mark: str | None
    """Equal for equal values."""
    revision: int | float | str | None
    lasting: bool
    """A read that finds nothing now shows a fault."""


def digests(run: Run) -> Iterator[Digest]:
    for (store, key), steps in islice(entries(run).items(), _MAX_KEYS):
        done = [step for step in steps if step.status is Status.OK] if key is not None else []
        write = next((step for step in reversed(done) if step.write), None)
        if write:
            value = value_of(write)
            text, size = value.text, value.size or len(value.text or "")
            revision = write.revision[:120] if isinstance(write.revision, str) else write.revision
            yield digest(
                run,
                "memory",
                store,
                key,
                at=write.end_ns / 1e9,
                span=write.id,
                text=text and text[:_MAX_TEXT],
                size=size,
                mark=_mark(write),
                revision=revision,
                lasting=_holds_something(write) and size >= SMALL_VALUE and not is_cache_write(write, run),
            )
            if size >= _PERSONAL and user_of(run) and _mark(write):
                yield digest(
                    run,
                    "value",
                    store,
                    _mark(write),
                    at=write.end_ns / 1e9,
                    span=write.id,
                    user=user_of(run),
                    key=fingerprint(key),
                )
        if done and not done[-1].write and not _missed(done[-1]):
            yield digest(run, "recalled", store, key, at=done[-1].end_ns / 1e9)


def _mark(step: MemoryStep) -> str | None:
    value = value_of(step) if step.write else step.output
    said = step.fingerprint or (identity(value) if value.text is not None or not step.native else None)
    return fingerprint(said) if said else None


def _holds_something(write: MemoryStep) -> bool:
    value = value_of(write)
    recorded = value.text is not None if write.native else value.whole is not None
    return not is_empty(value.text) and (recorded or (write.native and (value.size or 0) > 4))


def _missed(read: MemoryStep) -> bool:
    return read.hit is False or (read.hit is None and is_empty(read.output.whole))


def account(run: Run) -> Iterator[Entry]:
    for (_, key), steps in islice(entries(run).items(), 10 * _MAX_KEYS):
        done = [step for step in steps if step.status is Status.OK] if key is not None else []
        writes: list[_Write] = []
        ended = 0
        for step in done:
            if step.write:
                writes = [
                    _Write(step, value_of(step), _mark(step), step.revision, _holds_something(step)),
                    *writes[:_RECENT],
                ]
                ended = step.end_ns
            elif writes and ended <= step.start_ns:
                own = _read_back(step, writes, done)
                yield (_of_another_key(step, writes[0], run) if own.fate == "unseen" else None) or own
            elif step is done[0]:
                earlier = _earlier_writes(step, run)
                entry = _read_back(step, earlier, done) if earlier else None
                if (entry is None or entry.fate != "intact") and (foreign := _foreign(step, earlier, run)):
                    yield foreign
                elif entry:
                    yield entry


def _earlier_writes(read: MemoryStep, run: Run) -> list[_Write]:
    now = read.start_ns / 1e9
    found = recall(run, "memory", read.store, read.key, limit=_RECENT, until=now)
    writes = [_write_of(each) for each in found]
    if writes and _missed(read):
        # An entry that has been read back since may have been used up, and a write with no span may have cleared it.
        used = recall(run, "recalled", read.store, read.key, since=found[0].at, until=now)
        writes[0].lasting &= now - found[0].at < _KEPT_FOR_S and not used
    return writes


def _write_of(found: Digest) -> _Write:
    data = found.data
    value = Content(data["text"], size=data["size"], cut=data["size"] > _MAX_TEXT)
    return _Write(Earlier(found.run_id, data["span"]), value, data["mark"], data["revision"], data["lasting"])


def _read_back(read: MemoryStep, writes: Sequence[_Write], steps: Sequence[MemoryStep]) -> Entry:
    """`writes` is latest first."""
    latest, name = writes[0], name_of(read)
    entry = Entry("stored", "intact", "", read, read.store, latest.value, read.output)
    if latest.mark is not None and latest.mark == _mark(read):
        return entry
    if _missed(read):
        entry.fate, entry.arrived = "lost" if latest.lasting else "unseen", NOTHING
        entry.summary = f"{name} was written, and then could not be found"
    elif _is_older(read, writes):
        versions = f" (version {read.revision}, not {latest.revision})" if read.revision is not None else ""
        entry.fate, entry.how, entry.summary = "replaced", "stale", f"Reading {name} returned an old value{versions}"
    elif compare(latest.value, read.output)[1] == "garbled":
        entry.fate, entry.how, entry.summary = "lost", "garbled", f"{name} was read back in the wrong encoding"
    elif _was_cut(read, latest):
        entry.fate, entry.how, entry.summary = "lost", "cut", f"{name} was written whole, and read back cut short"
    else:
        entry.fate = "intact" if _contains(read, latest) else "unseen"
    entry.origin = latest.source if isinstance(latest.source, Earlier) and entry.is_breach else None
    entry.evidence = [
        (latest.source, latest.value.text or "The write was accepted."),
        (read, entry.arrived.text or "Not found."),
    ]
    last = next(step for step in reversed(steps) if not step.write)
    # The very value is read after all, or made again, as when a cache is refilled.
    again = any(
        step.write and step.start_ns > read.start_ns and _mark(step) == latest.mark for step in steps[-_RECENT:]
    )
    entry.put_right = (again and _missed(read) and latest.mark is not None) or (
        last is not read
        and not _missed(last)
        and _mark(last) != _mark(read)
        and not any(s.write and s.start_ns > read.start_ns for s in steps[-16:] if s.start_ns < last.start_ns)
    )
    return entry


def _contains(read: MemoryStep, write: _Write) -> bool:
    if write.value.whole is None or read.output.text is None:
        return False
    return set(tokens_of(decoded(write.value.whole))) <= set(tokens_of(decoded(read.output.text)))


def _is_older(read: MemoryStep, writes: Sequence[_Write]) -> bool:
    old, new = read.revision, writes[0].revision
    if isinstance(old, int | float) and isinstance(new, int | float):
        return old < new
    if old is not None and new is not None:
        return old != new and any(write.revision == old for write in writes)
    if _mark(read) is not None and any(write.mark == _mark(read) for write in writes[1:]):
        return not _contains(read, writes[0]) or bool(
            read.output.text and writes[0].value.text and len(read.output.text) < len(writes[0].value.text)
        )
    whole = writes[0].value.whole is not None and read.output.whole is not None
    return (
        whole
        and not _contains(read, writes[0])
        and any(_contains(read, w) and (w.value.size or len(w.value.text or "")) >= SMALL_VALUE for w in writes[1:])
    )


def _was_cut(read: MemoryStep, write: _Write) -> bool:
    """A read may take the latest few of a list. It may not stop in mid-value."""
    if compare(write.value, read.output) == ("lost", "cut"):
        return True
    sent, got = (list(leaves(text))[:50] for text in (write.value.whole, read.output.whole))
    texts = [leaf for leaf in got if isinstance(leaf, str) and len(leaf) >= 8 and leaf not in sent]
    return any(isinstance(old, str) and old not in got and old.startswith(new) for old in sent for new in texts)


def _foreign(read: MemoryStep, own: Sequence[_Write], run: Run) -> Entry | None:
    """It is what was stored under another key: a record that names that key, or another user's own."""
    if _missed(read) or read.key is None or any(_contains(read, write) for write in own):
        return None
    now, source = read.start_ns / 1e9, None
    value = decoded(read.output.whole or "")
    names = (
        [leaf for leaf in value.values() if isinstance(leaf, str) and 3 <= len(leaf) <= 80 and " " not in leaf]
        if isinstance(value, dict)
        else []
    )
    for name in names[:3] if read.key not in (read.output.text or "") else ():
        for found in recall(run, "memory", read.store, name, until=now):
            write = _write_of(found)
            if write.lasting and (write.mark == _mark(read) or _contains(read, write)):
                source = Earlier(found.run_id, found.data["span"])
    if source is None and user_of(run) and (read.output.size or len(read.output.text or "")) >= _PERSONAL:
        # A default that everybody starts with has been written for many.
        holders = recall(run, "value", read.store, _mark(read), limit=2, until=now)
        if (
            len({found.data["key"] for found in holders}) == 1
            and all(
                found.data["user"] != user_of(run) and found.data["key"] != fingerprint(read.key) for found in holders
            )
            and (own or _is_one_persons(value))
        ):
            source = Earlier(holders[0].run_id, holders[0].data["span"])
    return _foreign_entry(read, source) if source else None


def _foreign_entry(read: MemoryStep, source: MemoryStep | Earlier) -> Entry:
    origin = source if isinstance(source, Earlier) else None
    entry = Entry("stored", "foreign", "", read, read.store, NOTHING, read.output, origin=origin)
    entry.summary = f"Reading {name_of(read)} returned what was stored under another key"
    entry.evidence = [
        (read, read.output.text or "The value read."),
        (source, "It was written here, under another key."),
    ]
    return entry


def _of_another_key(read: MemoryStep, own: _Write, run: Run) -> Entry | None:
    """It lacks what this run wrote under its key, and holds what the run wrote under another."""
    got = set(_passages(read.output))
    if not got or not got.isdisjoint(_passages(own.value)):
        return None
    others = (
        s for s in run.of(MemoryStep)[: 10 * _MAX_KEYS] if s.write and s.store == read.store and s.key != read.key
    )
    source = next((step for step in others if got == set(_passages(value_of(step)))), None)
    return _foreign_entry(read, source) if source else None


def _passages(value: Content) -> Iterator[str]:
    return (leaf for leaf in leaves(value.whole) if isinstance(leaf, str) and is_prose(leaf))


def _is_one_persons(value: object) -> bool:
    """A chat with a tool call. Two people may be given the same text, but not the same call ids."""
    return isinstance(value, list) and any(
        isinstance(item, dict) and (item.get("role") == "tool" or item.get("tool_call_id")) for item in value
    )
