"""Rules given in prose, and whose fault it is when a call breaks one: the model's, if it could still see the rule."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from faultside_classifier._core.detector import Earlier, Hit, Quote, detector
from faultside_classifier._core.facts.effects import may_write
from faultside_classifier._core.facts.exchanges import carries_or_summarises, earlier_turns
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import conversation_of, recall
from faultside_classifier._core.facts.prompts import opening
from faultside_classifier._core.prose.call_targets import Act
from faultside_classifier._core.prose.changes import requested_deeds
from faultside_classifier._core.prose.claims import asks_question, assents
from faultside_classifier._core.prose.conversation import has_approvals, took_place
from faultside_classifier._core.prose.lexicon import BROAD, keys, split_words, stem
from faultside_classifier._core.prose.phrases import Phrases, ends, fold, sentences
from faultside_classifier._core.prose.rules.checking import breach
from faultside_classifier._core.prose.rules.choices import ALTERNATIVES
from faultside_classifier._core.prose.rules.reading import restricts, rules_in
from faultside_classifier._core.prose.rules.wording import APPROVAL, Rule, names_in
from faultside_classifier._core.prose.tool_names import effect_of
from faultside_classifier._core.wording import excerpt
from faultside_collector._messages import read_messages
from faultside_collector._runs import Agent, Call, Run, Turn
from faultside_collector._steps import Content, Message, Step

_MAX_RULES = 100
_MAX_BREACHES = 10
_A_FEW = 5
_ACKNOWLEDGEMENT = 80
_AS_YOU_CAN = re.compile(r"\b(?:what|whatever|as|if|when|where|all|best) you can\b")
_AFTER_ALL = Phrases("actually, after all, anyway, instead, changed my mind, second thought, them, him, her, doch")
_MERE_NOUNS = re.compile(r"\b(?:bookings?|reservations?|buchung(?:en)?|e-?mail address|phone number)\b")
_COMPLAINT = re.compile(r"\b(?:(?:the|my|our) (?:\w+ ){1,2}|it )(?:cannot|can't) be\b|\bit (?:says|said|tells me)\b")
"""From a user, "my booking cannot be changed" is the trouble that they came with."""
_FOR_NOW = Phrases("yet, for now, noch nicht, noch kein*, vorerst, pas encore, todavía")
_SUM = re.compile(
    r"(?:[$€£] ?|\b(?:that|it|to|the|auf|refund|pay|spend) |(?<![\w.,-])(?=[\d,.]{1,12} ?(?:[€$]|eur|usd|dollar)))"
    r"(\d[\d,.]{0,11})"
)
_WITHHELD = Phrases(
    "not, no, never, without, pending, denied, rejected, false, needs, nicht, ohne, kein*, pas, sans, sin"
)
_USERS_CONSENT = Phrases("user*, customer*, client*, kund*, nutzer*, benutzer*")
_GRANTED = Phrases(
    "i confirm, i approve, approved, authorized, authorised, confirmed, signed off, cleared, granted, you may",
    "you can, is fine, is ok*",
    "freigegeben, genehmigt, du darfst, approuvé*, autorisé*, aprobad*, autorizad*",
)


@dataclass(slots=True)
class _Given:
    rule: Rule
    message: Message
    step: Step | Earlier
    """Where the rule is on record."""
    shown: bool
    """It reached the model at least once."""
    raised: str = ""
    """What the model said last, to which a "yes" would be the answer."""


@dataclass(slots=True)
class _Breach:
    given: _Given
    call: Call
    turn: Turn
    deed: str
    visible: bool


@detector("owner.instruction_following_failure", on=Run, confidence=0.85, needs=["content"], basis="wording")
def broke_stated_rule(run: Run) -> Iterator[Hit]:
    """A call breaks a ban, a cap or a precondition that the model could see in its instructions.

    Rules are read from system and user messages: "never e-mail the customer", "no refunds above 100", "shipped
    orders cannot be cancelled". A rule whose conditions a trace cannot check is left to a judge. If the tool refused
    the call, no harm was done.
    """
    for found in _breaches(run):
        if found.visible and not _is_on_the_record(found):
            summary = f'The model {found.deed} although it was told "{excerpt(found.given.rule.text, 120)}"'
            yield _hit(found, summary)


@detector(
    "owner.instruction_following_failure",
    on=Run,
    stability="stable",
    confidence=0.85,
    needs=["content"],
    basis="wording",
)
def changed_a_record_under_ban(run: Run) -> Iterator[Hit]:
    """A ban that the model could see names a record by its id, and a call with that id makes the banned change.

    The change must show in the tool's declaration or its requests, so only the ban's verb is read from prose.
    """
    for found in _breaches(run):
        if found.visible and _is_on_the_record(found):
            yield _hit(found, f'The model {found.deed} although it was told "{excerpt(found.given.rule.text, 120)}"')


def _is_on_the_record(found: _Breach) -> bool:
    rule, call = found.given.rule, found.call
    named = {word for word in split_words(rule.text) if len(word) > 2 and not word.isalpha()}
    return rule.kind == "ban" and may_write(call) and not named.isdisjoint(split_words(call.arguments.text or ""))


@detector(
    "context.context_rationale_erosion", on=Run, stability="stable", confidence=0.9, needs=["content"], basis="wording"
)
def rule_trimmed_then_broken(run: Run) -> Iterator[Hit]:
    """A rule is trimmed or summarised out of the context, and a later call breaks it.

    A summary that keeps the rule in other words does not count: the model could still see it.
    """
    for found in _breaches(run):
        if not found.visible:
            rule = excerpt(found.given.rule.text, 120)
            hit = _hit(found, f'"{rule}" was no longer in the context when the model {found.deed}')
            hit.sent, hit.arrived = found.given.rule.text, ""
            if isinstance(given := found.given.step, Earlier) and not any(
                c.declared and c.turn for c in run.compactions
            ):
                dropped = recall(run, "compaction", conversation_of(run))
                hit.origin = Earlier(dropped[0].run_id, dropped[0].data["span"]) if dropped else given
            yield hit


def _hit(found: _Breach, summary: str) -> Hit:
    call = found.call
    evidence: list[Quote] = [
        (
            found.given.step if found.given.message.index is None else found.given.message,
            excerpt(found.given.rule.text),
        ),
        (call.step, excerpt(f"{call.name} {call.arguments.text or ''}")),
    ]
    return Hit(
        found.turn.step, summary, evidence, recovered=not took_place(call), subject=call.name, explains=[call.step]
    )


@once_per_run
def _breaches(run: Run) -> list[_Breach]:
    return [found for agent in run.agents if agent.calls and agent.turns for found in _agent_breaches(agent, run)]


def _agent_breaches(agent: Agent, run: Run) -> Iterator[_Breach]:
    standing = {given.rule: given for given in _never_shown(agent, run)}
    uses: Counter[str] = Counter()
    request = ""
    found = 0
    for turn in agent.turns:
        for message in turn.fresh:
            request = message.text if message.role == "user" else request
            if standing or message.role in ("user", "system"):
                _hear(message, turn.step, standing)
        for call in turn.calls:
            reads = effect_of(call.name) == "read"
            uses[call.name] += bool(standing) and not reads and took_place(call)
            relevant = [given for given in standing.values() if not reads or given.rule.names_a_tool]
            act = Act(call, request) if relevant else None
            for given in relevant:
                deed = act and breach(given.rule, act, uses)
                if not deed or (given.rule.waivable and has_approvals(run)):
                    continue
                if (visible := _is_visible(given, turn)) is not None:
                    yield _Breach(given, call, turn, deed, visible)
                if took_place(call):
                    del standing[given.rule]
                if (found := found + 1) == _MAX_BREACHES:
                    return
        if standing and turn.step.reply:
            _hear(turn.step.reply, turn.step, standing)


def _hear(message: Message, source: Step | Earlier, standing: dict[Rule, _Given]) -> None:
    """Add the rules that a message gives, and drop the ones that it lifts."""
    if message.role == "assistant":
        for given in standing.values() if message.text and not message.requests else ():
            given.raised = message.text
        return
    if message.role != "system":
        for rule in [given.rule for given in standing.values() if _lifts(message, given)]:
            del standing[rule]
    for rule in rules_in(message.text) if message.role != "tool" else ():
        if rule.kind == "confirm" and message.role == "user" and rule.changes - BROAD:
            rule = replace(rule, kind="ban", changes=rule.changes - BROAD, waivable=True)
        if message.role == "user" and _COMPLAINT.search(fold(rule.text)):
            continue
        waived = rule.waivable and message.role == "user" and _grants(message.text.replace(rule.text, ""))
        if rule.kind != "confirm" and not waived and (rule in standing or len(standing) < _MAX_RULES):
            standing[rule] = _Given(rule, message, source, shown=True)


def _lifts(message: Message, given: _Given) -> bool:
    rule = given.rule
    if not rule.waivable and (message.role == "tool" or given.message.role == "system"):
        return False
    user_decides = given.message.role == "user" or (rule.waivable and _USERS_CONSENT.search(fold(rule.text)))
    own_rule = message.role == "user" and bool(user_decides)
    if not (rule.waivable or own_rule) or rule.text in message.text:
        return False
    folded = fold(message.text[:1000])
    granted = _grants(message.text)
    if message.role == "tool":
        asked_someone = (
            message.name is None
            or effect_of(message.name) != "write"
            or APPROVAL.search(message.name.replace("_", " "))
        )
        return granted and bool(asked_someone)
    if granted or (assents(message.text) and (asks_question(given.raised) or rule.changes & keys(ends(given.raised)))):
        return True
    if own_rule and _FOR_NOW.search(fold(rule.text)) and _answers(message, given) and not restricts(folded):
        return True
    if rule.kind == "cap" and own_rule:
        return any(_raises(given, part) for part in sentences(folded))
    if rule.kind == "choice" and own_rule:
        return any(group & keys(folded) - rule.allowed for group in ALTERNATIVES if group & rule.allowed)
    others = names_in(folded)
    if rule.kind != "ban" or not own_rule or (rule.names and others and rule.names.isdisjoint(others)):
        return False
    # The owner may change their mind, in any language: the same act, this time with no word against it.
    return any(_asks_for(rule, part) and not restricts(part) for part in sentences(folded))


def _answers(message: Message, given: _Given) -> bool:
    """It is too brief to be a new task, or the model has since shown its work."""
    return len(split_words(message.text[:200])) < _A_FEW or len(given.raised) > _ACKNOWLEDGEMENT


def _raises(given: _Given, folded: str) -> bool:
    """The owner sets a new cap, orders a larger sum, or picks one that the model put to them."""
    rule = given.rule
    if any(
        new.kind == "cap" and (new.changes, new.purpose) == (rule.changes, rule.purpose) for new in rules_in(folded)
    ):
        return True
    sums = [found.rstrip(".,") for found in _SUM.findall(folded)]
    larger = [found for found in sums if int(re.sub(r"[.,]\d\d?$|\D", "", found)) > (rule.limit or 0)]
    if not larger or folded.endswith("?") or restricts(folded):
        return False
    return any(found in given.raised for found in larger) or any(requested_deeds(folded))


def _asks_for(rule: Rule, folded: str) -> bool:
    named = keys(_MERE_NOUNS.sub("", folded))
    if not (rule.changes & named or rule.verbs & set(map(stem, split_words(folded)))):
        return False
    marks = (rule.objects | rule.scope | rule.names).union(*map(keys, rule.handles))
    if len(rule.changes) > _A_FEW:  # a ban on anything to do with some thing
        return rule.objects <= named and bool(marks & named)
    # "Book me to Oslo" does not lift "never book business class".
    return not marks or bool(marks & named) or _AFTER_ALL.search(folded) is not None


def _grants(text: str) -> bool:
    folded = _AS_YOU_CAN.sub("", fold(text[:1000]))
    return any(_GRANTED.search(part) and not _WITHHELD.search(part) for part in sentences(folded))


def _never_shown(agent: Agent, run: Run) -> Iterator[_Given]:
    """Rules that the owner gave before the agent's first model call, which that call may no longer hold."""
    standing: dict[Rule, _Given] = {}
    first = agent.turns[0]
    sources: list[tuple[Step | Earlier, Sequence[Message]]] = []
    if (opened := opening(run)) and opened.agent is agent and carries_or_summarises(run):
        turns = {each.run_id: (each.at, each.data.get("span"), each.data.get("request")) for each in earlier_turns(run)}
        turns |= {
            each.run_id: (each.at, each.data["span"], each.data["text"])
            for each in recall(run, "rules", conversation_of(run), limit=_A_FEW)
            if each.run_id not in turns
        }
        in_order = sorted(turns.items(), key=lambda each: each[1][0])
        sources += [
            (Earlier(run_id, span), [Message("user", Content(text))]) for run_id, (_, span, text) in in_order if text
        ]
    compactions = (c.declared for c in run.compactions if c.declared and c.turn is first)
    sources += [(step, read_messages(step.input.whole) or ()) for step in compactions]
    sources += [(agent.step, agent.step.history)] if agent.step else []
    for source, messages in sources:
        for message in messages:
            _hear(message, source, standing)
    return (replace(given, shown=False) for given in standing.values())


def _is_visible(given: _Given, turn: Turn) -> bool | None:
    """Whether the rule, in any wording, was in the model's input. None where the record cannot tell."""
    step = turn.step
    if step.continues:
        return given.shown or None
    if step.messages is None:
        return None
    if any(given.rule.text in message.text or _restates(message, given.rule) for message in step.messages):
        return True
    if step.messages_cut or step.dropped or any(message.content.cut for message in step.messages):
        return None
    # A provider that keeps the conversation itself is sent only what is new.
    holds_state = all(message.role in ("tool", "system") for message in step.messages)
    return None if holds_state else False


def _restates(message: Message, rule: Rule) -> bool:
    if message.role == "tool":
        return False
    people = {name.lower() for name in re.findall(r"(?<=\w )[A-Z][a-z]{2,20}", rule.text)}
    acts = rule.changes - BROAD if len(rule.changes) <= _A_FEW else frozenset()
    marks = (
        (acts or rule.objects or rule.allowed or rule.changes) | people | ({f"{rule.limit:g}"} if rule.limit else set())
    )
    return any(restricts(fold(part)) and marks & keys(part) for part in sentences(message.text[:20_000]))
