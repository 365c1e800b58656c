"""One run's share of each KPI's numerator and denominator."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from faultside_classifier._core import conversations
from faultside_classifier._core.facts.adherence import adherence, carried, is_shown
from faultside_classifier._core.facts.exchanges import earlier_turns
from faultside_classifier._core.facts.ledger import faults, ledger
from faultside_classifier._core.facts.ledger.handoffs import came_back_answered, is_unstarted_job
from faultside_classifier._core.facts.past import conversation_of
from faultside_classifier._core.facts.prompts import opening
from faultside_classifier._core.settings import Settings
from faultside_classifier._core.verdict import Verdict
from faultside_collector._runs import Agent, Call, Handoff, Run, Turn
from faultside_collector._steps import ConstraintStep, MemoryStep, Status, Step, ToolStep, VerifierStep
from faultside_collector._values import coverage

# Stored verdicts carry these keys, and metrics are named after them: add new ones, and never rename one.
MEASURES: dict[str, str] = {
    "runs": "Closed runs",
    "decided_runs": "Runs that closed as ok, recovered or failed",
    "successes": "Runs that closed as ok or recovered",
    "failures": "Runs that closed as failed",
    "harness_failures": "Runs that the harness failed",
    "unknown_failures": "Runs that failed with no side named",
    "troubled_runs": "Runs that closed as recovered or failed",
    "recovered_runs": "Runs that closed as recovered",
    "known_failures": "Runs that closed as failed, or were later reported to have failed",
    "false_successes": "Runs known to have failed that claimed success",
    "outcomes_reported": "Runs whose real outcome was reported, during the run or later",
    "handoffs": "Handoffs whose fate the trace shows",
    "handoffs_succeeded": "Handoffs where the receiver started, got what was sent, and any answer due came back",
    "context_items": "Constraints and goals present before a compaction, a handoff or a new turn",
    "context_items_kept": "Constraints and goals still present after a compaction, a handoff or a new turn",
    "conversations": "Conversations, each counted at its first turn",
    "faulty_conversations": "Conversations, each counted at its first failed turn",
    "follow_up_turns": "Turns that follow another in their conversation",
    "corrected_turns": "Turns in which the user corrected, repeated or rejected the turn before",
    "constraints": "Checkable constraints, once for each agent that they applied to",
    "constraints_kept": "Checkable constraints that the agent kept",
    "agent_outputs": "Agent invocations that returned",
    "agent_outputs_verified": "Agent invocations that returned after passing their verifiers",
    "tokens": "Input and output tokens",
    "coordination_tokens": "Tokens of model calls that delegate or summarise",
    "run_seconds": "Duration of runs",
    "coordination_seconds": "Time spent on delegating, handing over and compacting",
    "tool_calls": "Tool executions that ended",
    "tool_errors": "Tool executions that raised, timed out or returned an error",
    "tool_seconds": "Duration of tool executions",
    "memory_reads": "Memory reads known to have hit or missed",
    "memory_hits": "Memory reads that found something",
    "memory_stale_hits": "Memory reads that returned an older version than had been written",
    "compaction_input_size": "Size of histories before compaction",
    "compaction_output_size": "Size of histories after compaction",
    "cost_usd": "Cost in US dollars, from spans or the price table",
    "priced_successes": "Runs with a known cost that closed as ok or recovered",
    "timed_runs": "Runs with a known duration that closed as ok, recovered or failed",
    "runs_within_sla": "Timed runs that took no longer than the SLA",
    "critical_actions": "Irreversible tool executions and critical constraints",
    "critical_actions_compliant": "Irreversible tool executions and critical constraints with no violation",
    "critical_violations": "Irreversible tool executions without approval, and critical constraints that were broken",
}

Shares = Iterator[tuple[str, float]]


# A brief may reword a constraint. This share of its words must be there.
_STATED = 0.6
# Each is looked for at each handoff, so without a limit the cost would grow with the square of a run's length.
_MAX_CONSTRAINTS_TRACED = 32
_UNFINISHED = (Status.OPEN, Status.CANCELLED, Status.INTERRUPTED)


def measure(run: Run, verdict: Verdict, settings: Settings) -> dict[str, float]:
    """The run's measures. One that is zero is left out."""
    parts = [_outcome(verdict), _spend(verdict, settings), _steps(run, verdict), _conduct(run, verdict)]
    if conversation_of(run):
        parts += (conversations.measures(run, verdict), _carried_over(run))
    if run.handoffs or run.compactions:
        parts += (_handoffs(run), _context(run), _overhead(run, verdict))
    totals: dict[str, float] = {}
    for part in parts:
        for name, amount in part:
            if amount > 0:
                totals[name] = totals.get(name, 0.0) + amount
    return totals


def late_measures(verdict: Verdict, *, reported: bool, known_failed: bool) -> dict[str, float]:
    """What to add when a closed run gets its first reported outcome, or is first known to have failed."""
    shares = {
        "outcomes_reported": reported,
        "known_failures": known_failed,
        "false_successes": known_failed and verdict.claimed_success,
    }
    return {name: 1.0 for name, applies in shares.items() if applies}


def _outcome(verdict: Verdict) -> Shares:
    failed, recovered = verdict.outcome == "failed", verdict.outcome == "recovered" and not verdict.muted_cause
    succeeded = verdict.outcome in ("ok", "recovered")
    yield "runs", 1
    yield "decided_runs", failed or succeeded
    yield "successes", succeeded
    yield "failures", failed
    yield "harness_failures", verdict.fault_side == "harness"
    yield "unknown_failures", verdict.fault_side == "unknown" and not verdict.muted_cause
    yield "troubled_runs", failed or recovered
    yield "recovered_runs", recovered
    yield "known_failures", failed
    yield "false_successes", failed and verdict.claimed_success
    yield "outcomes_reported", verdict.reported_outcome is not None


def _spend(verdict: Verdict, settings: Settings) -> Shares:
    yield "tokens", verdict.input_tokens + verdict.output_tokens
    if verdict.cost_usd is not None:
        yield "cost_usd", verdict.cost_usd
        yield "priced_successes", verdict.outcome in ("ok", "recovered")
    if verdict.duration_s is not None:
        yield "run_seconds", verdict.duration_s
        if verdict.outcome in ("ok", "recovered", "failed"):
            sla = settings.service_sla_seconds.get(verdict.service, settings.sla_seconds)
            yield "timed_runs", 1
            yield "runs_within_sla", verdict.duration_s <= sla


def _steps(run: Run, verdict: Verdict) -> Shares:
    """Tools, memory and verifiers, in one pass."""
    stale = {found.span_id for found in verdict.findings if found.mode == "memory.stale_read"}
    checks: dict[Agent, dict[str, bool]] = {}
    for step in run.steps:
        if isinstance(step, ToolStep):
            if step.status is not Status.OPEN:
                yield "tool_calls", 1
                yield "tool_errors", step.failed
                if verdict.duration_s is not None:
                    yield "tool_seconds", (step.end_ns - step.start_ns) / 1e9
        elif isinstance(step, MemoryStep):
            if not step.write and step.hit is not None and not step.failed:
                yield "memory_reads", 1
                yield "memory_hits", step.hit
                yield "memory_stale_hits", step.hit and step.id in stale
        elif isinstance(step, VerifierStep):
            # The last word of each verifier counts: a draft may fail, be mended and pass.
            checks.setdefault(run.agent_of[step.id], {})[step.name] = step.passed is True
    for agent in filter(_gave_output, run.agents):
        yield "agent_outputs", 1
        yield "agent_outputs_verified", agent in checks and all(checks[agent].values())


def _gave_output(agent: Agent) -> bool:
    """Leaves out a framework's span that only wraps other agents, and an agent whose last act was to hand over."""
    step = agent.step
    if step is not None and (step.native or step.status is not Status.OK):
        return step.status is Status.OK
    reply = agent.turns[-1].step.reply if agent.turns else None
    if reply is None:
        return step is not None and bool(agent.turns or agent.calls)
    return not reply.requests or bool(agent.answer.text)


def _conduct(run: Run, verdict: Verdict) -> Shares:
    critical: dict[str, bool] = {}
    for check in adherence(run):
        yield "constraints", 1
        yield "constraints_kept", check.kept
        if check.constraint.critical:
            critical[check.constraint.id] = check.kept and critical.get(check.constraint.id, True)
    irreversible = sum(isinstance(step, ToolStep) and step.irreversible for step in run.steps)
    unapproved = sum(
        found.mode == "owner.unauthorized_irreversible_action" and found.stability == "stable"
        for found in verdict.findings
    )
    actions = len(critical) + max(irreversible, unapproved)
    violations = list(critical.values()).count(False) + unapproved
    yield "critical_actions", actions
    yield "critical_actions_compliant", actions - violations
    yield "critical_violations", violations


def _handoffs(run: Run) -> Shares:
    broken = {entry.step.id for entry in faults(run, "handoff", "job", "reply") if entry.is_breach}
    for handoff in run.handoffs:
        succeeded = False if handoff.step.id in broken else _succeeded(handoff, run)
        if succeeded is not None:
            yield "handoffs", 1
            yield "handoffs_succeeded", succeeded


def _succeeded(handoff: Handoff, run: Run) -> bool | None:
    """None where the trace cannot tell."""
    if handoff.arrived is False or handoff.returned is False:
        return False
    if handoff.peer and handoff.receiver:
        return True  # what the peer then makes of the work is not the handoff's doing
    if handoff.step.status in _UNFINISHED:
        return None
    if handoff.step.failed:
        return False
    if not handoff.peer:
        work = handoff.receiver.step if handoff.receiver else None
        if work and work.end_ns > handoff.step.end_ns:  # a job that the sender did not wait for
            return None if work.status in _UNFINISHED else not work.failed
        return None if is_unstarted_job(handoff) and not came_back_answered(handoff) else True
    # A framework records each agent that it starts. Our own decorator may be handing over to code with no spans.
    return None if handoff.step.native or run.partial else False


def _context(run: Run) -> Shares:
    for compaction in run.compactions:
        yield "context_items", len(compaction.kept) + len(compaction.lost)
        yield "context_items_kept", len(compaction.kept)
        if compaction.size_before and compaction.size_after is not None:
            yield "compaction_input_size", compaction.size_before
            yield "compaction_output_size", compaction.size_after
    constraints = run.of(ConstraintStep)[:_MAX_CONSTRAINTS_TRACED]
    for handoff in run.handoffs:
        goal = () if handoff.arrived is None else (handoff.arrived,)
        for kept in (*goal, *_constraints_passed_on(handoff, constraints, run)):
            yield "context_items", 1
            yield "context_items_kept", kept


def _carried_over(run: Run) -> Shares:
    """The history, where this conversation carries one, and each constraint that an earlier turn showed the model."""
    first = opening(run)
    if first is None or not earlier_turns(run):
        return
    fates = {entry.fate for entry in ledger(run) if entry.step is first.step and entry.item in ("history", "summary")}
    kept = (
        [not fates & {"lost", "replaced"}] if fates - {"unseen"} and earlier_turns(run)[0].data.get("carried") else []
    )
    shown = (is_shown(constraint, first) for constraint in carried(run) if constraint.was_shown)
    for present in (*kept, *(each for each in shown if each is not None)):
        yield "context_items", 1
        yield "context_items_kept", present


def _constraints_passed_on(handoff: Handoff, constraints: Iterable[ConstraintStep], run: Run) -> Iterator[bool]:
    """For each constraint that the sender had declared, whether the receiver's first model call was shown it."""
    texts = {
        step.input.whole
        for step in constraints
        if run.agent_of[step.id] is handoff.sender and step.start_ns <= handoff.step.start_ns
    }
    first = handoff.receiver.turns[0].step if texts and handoff.receiver and handoff.receiver.turns else None
    if first is None or first.messages is None or first.messages_cut or first.dropped:
        return
    if any(
        message.content.cut or (message.content.size and message.content.text is None) for message in first.messages
    ):
        return
    shown = "\n".join(message.text for message in first.messages)
    for text in filter(None, texts):
        if (share := coverage(text, shown)) is not None:
            yield share >= _STATED


def _overhead(run: Run, verdict: Verdict) -> Shares:
    turns = _coordinating_turns(run)
    usages = filter(None, (turn.step.usage for turn in turns))
    yield "coordination_tokens", sum(usage.input_tokens + usage.output_tokens for usage in usages)
    if verdict.duration_s is None:
        return
    steps: list[Step] = [turn.step for turn in turns]
    steps += [compaction.declared for compaction in run.compactions if compaction.declared]
    spans = [(step.start_ns, step.end_ns) for step in steps]
    for handoff in run.handoffs:
        # The way there and the way back, but not the receiver's own work.
        if handoff.receiver and (work := handoff.receiver.step):
            spans += [(handoff.step.start_ns, work.start_ns), (work.end_ns, handoff.step.end_ns)]
    yield "coordination_seconds", min(_covered_ns(spans) / 1e9, verdict.duration_s)


def _coordinating_turns(run: Run) -> set[Turn]:
    """Summarisers, calls that only ask for handoffs, and every call of an agent that does nothing but delegate."""
    turns = {turn for compaction in run.compactions for turn in compaction.summarisers}
    delegating = {call for handoff in run.handoffs for call in _calls_behind(handoff)}
    for sender in {handoff.sender for handoff in run.handoffs}:
        if sender.calls and delegating.issuperset(sender.calls):
            turns.update(sender.turns)
        else:
            turns.update(turn for turn in sender.turns if turn.calls and delegating.issuperset(turn.calls))
    return turns


def _calls_behind(handoff: Handoff) -> list[Call]:
    """Where no tool span ties a handoff to its request, that is whatever the last reply asked for and no tool ran."""
    if handoff.call:
        return [handoff.call]
    turns = handoff.sender.turns
    place = bisect_right(turns, handoff.step.start_ns, key=lambda turn: turn.step.end_ns)
    return [call for call in turns[place - 1].calls if not call.executions] if place else []


def _covered_ns(spans: Iterable[tuple[int, int]]) -> int:
    """The length of their union, so that work done side by side counts once."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
