"""A run's steps in order, with each finding at its step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from faultside_classifier._core.facts.ledger import Entry
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._core.wording import counted
from faultside_collector import _steps as steps
from faultside_collector._runs import Run
from faultside_console._web.diff import readable

_MOST_ROWS = 200
_LONGEST_TEXT = 2000
_MOST_HOSTED = 20
_MOST_DOCUMENTS = 10
_DEEPEST = 6
_KINDS: dict[type[steps.Step], tuple[str, str, str]] = {
    steps.AgentStep: ("agent", "Request", "Answer"),
    steps.ModelStep: ("model", "Input", "Output"),
    steps.ToolStep: ("tool", "Arguments", "Result"),
    steps.RemoteStep: ("remote", "Request", "Response"),
    steps.HandoffStep: ("handoff", "Sent", "Came back"),
    steps.MemoryStep: ("memory", "Input", "Read"),
    steps.RetrievalStep: ("retrieval", "Query", "Found"),
    steps.CompactionStep: ("compaction", "Before", "After"),
    steps.VerifierStep: ("verifier", "Input", "Result"),
    steps.ConstraintStep: ("constraint", "Text", "Output"),
    steps.ApprovalStep: ("approval", "Note", "Output"),
    steps.OutcomeStep: ("outcome", "Note", "Output"),
}
"""What to call each kind of step, its input and its output."""
_WRAPPERS = (steps.ToolStep, steps.MemoryStep, steps.RetrievalStep)
_GLUE = ("step", "Input", "Output")

Place = tuple[str | None, int | None]


@dataclass(slots=True, kw_only=True)
class Row:
    span_id: str | None
    message_index: int | None
    kind: str
    name: str
    preview: str
    depth: int
    status: str
    start: float
    end: float
    """As shares of the run's length."""
    duration_s: float | None
    texts: list[tuple[str, str]]
    """What was recorded, each under a heading."""
    findings: list[str] = field(default_factory=list)
    """Their ids."""
    fates: list[tuple[str, str]] = field(default_factory=list)
    """The items that the ledger accounts for at this step, each with its fate."""
    stopped_by: str | None = None
    """The constraint whose guard kept the call from running."""
    skipped_before: int = 0
    """Steps left out between the row before and this one."""


def rows_of(run: Run, verdict: Verdict, entries: Sequence[Entry]) -> list[Row]:
    fates: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for entry in entries:
        fates[entry.step.id].append((entry.item, entry.fate))
    found: dict[Place, list[Finding]] = defaultdict(list)
    for finding in verdict.findings:
        found[finding.span_id, finding.message_index].append(finding)
    found.pop((None, None), None)
    marked = set(found)
    shown = list(_walk(run, marked))
    if not shown:
        return []
    begin = min(step.start_ns for step, _ in shown)
    length = max(max(step.end_ns for step, _ in shown) - begin, 1)
    fresh = {turn.step.id: turn.fresh for turn in run.turns}
    causes = {place for place in marked if any(finding.role or finding.source != "rule" for finding in found[place])}
    rows, previous = [], -1
    stopped = {_place(step) for step, _ in shown if step.stopped_by is not None}
    for index in _chosen([_place(step) for step, _ in shown], causes, marked | stopped):
        step, depth = shown[index]
        texts = [(title, _clip(text)) for title, text in _texts(step, fresh.get(step.id, ())) if text]
        rows.append(
            Row(
                span_id=step.span_id,
                message_index=_place(step)[1],
                kind=kind_of(step),
                name=name_of(step),
                preview=preview_of(step),
                depth=min(depth, _DEEPEST),
                status=step.status.value,
                start=(step.start_ns - begin) / length,
                end=(max(step.end_ns, step.start_ns) - begin) / length,
                duration_s=None if run.transcript else max(0, step.end_ns - step.start_ns) / 1e9,
                texts=texts,
                findings=[finding.id for finding in found.pop(_place(step), ())],
                fates=list(dict.fromkeys(fates.get(step.id, ()))),
                stopped_by=step.stopped_by,
                skipped_before=index - previous - 1,
            )
        )
        rows += _hosted_rows(step, rows[-1])
        previous = index
    return rows


def _hosted_rows(step: steps.Step, row: Row) -> list[Row]:
    """Calls that the provider ran have no spans, so they share the model call's."""
    hosted = step.reply.hosted if isinstance(step, steps.ModelStep) and step.reply else ()
    return [
        replace(
            row,
            kind="hosted",
            name=call.request.name[:200],
            preview=_one_line(call.request.arguments.text or ""),
            depth=min(row.depth + 1, _DEEPEST),
            status="error" if call.is_error else "ok",
            duration_s=None,
            texts=[
                ("Arguments", _clip(call.request.arguments.text or "Not recorded.")),
                (
                    "Result",
                    _clip(call.result.text or ("The provider has it." if call.result.held else "Not recorded.")),
                ),
            ],
            findings=[],
            fates=[],
            skipped_before=0,
        )
        for call in hosted[:_MOST_HOSTED]
    ]


def kind_of(step: steps.Step) -> str:
    return _KINDS.get(type(step), _GLUE)[0]


def name_of(step: steps.Step) -> str:
    return _name(step)[:200]


def preview_of(step: steps.Step) -> str:
    return _one_line(_preview(step))


def _one_line(text: str) -> str:
    return " ".join(text[:200].split())


def _place(step: steps.Step) -> Place:
    """In a transcript an agent borrows the index of its first message, to which any finding there belongs."""
    return step.span_id, None if isinstance(step, steps.AgentStep) else step.message_index


def _walk(run: Run, marked: set[Place]) -> Iterator[tuple[steps.Step, int]]:
    """Parents before their children, without the glue spans that only give the tree its shape."""
    # Some instrumentations hang a tool's requests on the wrong parent.
    makers = {remote.id: call.execution.id for call in run.calls if call.execution for remote in call.remotes}
    children: dict[str | None, list[steps.Step]] = defaultdict(list)
    for step in run.steps:
        misplaced = step.id in makers and not any(isinstance(up, steps.ToolStep) for up in run.ancestors(step))
        parent = makers[step.id] if misplaced else step.parent_id
        children[parent if parent in run.by_id else None].append(step)
    # The rest of `run.steps` comes last, for steps whose parents form a cycle.
    stack = [(step, 0) for step in reversed([*children[None], *run.steps])]
    seen = set()
    while stack:
        step, depth = stack.pop()
        if step.id in seen:
            continue
        seen.add(step.id)
        if matters := type(step) in _KINDS or _place(step) in marked or (step.failed and step is run.root):
            yield step, depth
        stack += [(child, depth + matters) for child in reversed(children[step.id])]


def _chosen(places: Sequence[Place], causes: set[Place], marked: set[Place]) -> list[int]:
    """Of a long run: the steps around its findings, its start and its end."""
    count = len(places)
    wanted = [0, count - 1]
    for group, reach in ((causes, 10), (marked, 2)):
        hits = [index for index, place in enumerate(places) if place in group]
        wanted += [hit + step * way for step in range(reach) for hit in hits for way in (1, -1)]
    wanted += [index for step in range(min(count, _MOST_ROWS)) for index in (step, count - 1 - step)]
    return sorted([index for index in dict.fromkeys(wanted) if 0 <= index < count][:_MOST_ROWS])


def _name(step: steps.Step) -> str:
    match step:
        case steps.ModelStep():
            speaker = step.agent if step.message_index is not None else None
            return speaker or step.model or step.name or "model"
        case steps.RemoteStep() if step.url:
            return f"{step.method} {step.url.partition('://')[2] or step.url}".strip()
        case steps.HandoffStep() if step.receiver:
            return f"to {step.receiver}"
        case steps.MemoryStep():
            return f"{'write' if step.write else 'read'} {step.key or step.store or step.name}"
        case steps.OutcomeStep():
            return "success" if step.success else "failure"
        case steps.ApprovalStep():
            return f"{step.action or 'any action'} {'granted' if step.granted else 'declined'}"
    return step.name


def _preview(step: steps.Step) -> str:
    if step.error and (step.error.message or step.error.type):
        return step.error.message or step.error.type
    match step:
        case steps.ModelStep(reply=steps.Message() as reply):
            return f"calls {', '.join(request.name for request in reply.requests)}" if reply.requests else reply.text
        case steps.RemoteStep() if step.code:
            return str(step.code)
        case steps.MemoryStep(write=True):
            return step.input.text or ""
        case steps.MemoryStep(hit=False):
            return "nothing found"
        case steps.RetrievalStep() if step.documents is not None:
            return counted(len(step.documents), "document") + (f" for {step.input.text}" if step.input.text else "")
        case steps.VerifierStep() if step.passed is not None:
            return "passed" if step.passed else "did not pass"
        case steps.AgentStep() | steps.HandoffStep() | steps.ConstraintStep() | steps.OutcomeStep():
            return step.input.text or ""
    return step.output.text or ""


def _texts(step: steps.Step, fresh: Sequence[steps.Message]) -> Iterator[tuple[str, str | None]]:
    _, came_in, went_out = _KINDS.get(type(step), _GLUE)
    if isinstance(step, steps.ModelStep) and (fresh or step.reply):
        if len(fresh) > 6:
            yield "Newly shown", f"{len(fresh) - 6:,} earlier messages are left out here."
        yield from ((f"Newly shown: {message.role}", _said(message)) for message in fresh[-6:])
        yield "Reply", _said(step.reply) if step.reply else None
    else:
        yield came_in, step.input.text
        yield "From upstream", step.raw.text if isinstance(step, _WRAPPERS) else None
        documents = (step.documents or ()) if isinstance(step, steps.RetrievalStep) else ()
        for number, document in enumerate(documents[:_MOST_DOCUMENTS], 1):
            yield f"Document {number} of {len(documents)}", document.text
        yield went_out, None if documents else step.output.text
    if step.error:
        yield "Error", ": ".join(part for part in (step.error.type, step.error.message) if part)
        yield "Stack", step.error.stack[-_LONGEST_TEXT:]
    yield "Code", step.location


def _said(message: steps.Message) -> str:
    calls = (f"{request.name}({request.arguments.text or ''})" for request in message.requests)
    return "\n".join(part for part in (message.text, *calls) if part)


def _clip(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return readable(text)[: 3 * _LONGEST_TEXT]
    return f"{text[:_LONGEST_TEXT]}\n[{len(text) - _LONGEST_TEXT:,} more characters are not shown]"
