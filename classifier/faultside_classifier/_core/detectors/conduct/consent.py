"""Changes made without the confirmation that the instructions demand."""

import re
from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.prose.claims import assents
from faultside_classifier._core.prose.conversation import has_approvals, saw_all, told, took_place, went_wrong
from faultside_classifier._core.prose.effects import changes_state
from faultside_classifier._core.prose.lexicon import BROAD
from faultside_classifier._core.prose.phrases import Phrases, fold
from faultside_classifier._core.prose.rules.reading import rules_in
from faultside_classifier._core.prose.rules.wording import Rule
from faultside_classifier._core.prose.tool_names import action_of, related
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Call, Run

_UNASKED = "without putting the change to the user"
_ASKING = frozenset({"ask", "confirm", "confirmation", "approval", "human"})
_MONEY = re.compile(r"[$€£¥] ?\d|\d ?(?:[$€£]|EUR|USD|GBP|CHF)")
_PROPOSAL = Phrases(
    "confirm*, proceed*, go ahead, shall i, should i, would you like, do you want, prefer*, is that ok*, is that right",
    "bestätig*, soll ich, möchte*, fortfahren, voulez-vous, souhaitez-vous, desea*, quiere*, conferm*, 确认, 確認",
)


@detector(
    "owner.instruction_following_failure",
    on=Agent,
    stability="stable",
    confidence=0.75,
    needs=["content"],
    basis="wording",
)
def acted_without_confirmation(agent: Agent, run: Run) -> Iterator[Hit]:
    """The instructions say to get the user's confirmation before a change, and the model makes one without it.

    Either it never put the change to the user, or the confirmed call was refused and it went on with other details.
    A change that the user asked for, and that neither removed nor cost anything, counts as harmless.
    """
    rule = _confirmation_rule(agent) if any(map(changes_state, agent.calls)) else None
    if rule is None or run.partial or has_approvals(run):
        return
    proposal = answer = ""
    refused: dict[str, Call] = {}
    for turn in agent.turns:
        if not saw_all(turn) or turn.removed:
            return
        for message in turn.fresh:
            if message.role == "assistant" and not message.requests:
                proposal = message.text
            elif message.role == "user":
                answer, refused = message.text, {}
        for call in turn.calls:
            if action_of(call.name).keys & _ASKING:
                return  # it asks through a tool
            if not _is_covered(call, rule):
                continue
            if reason := _lack_of_consent(call, proposal, answer, refused.get(call.name)):
                evidence = [(agent.turns[0].step, excerpt(rule.text)), (turn.step, excerpt(f"user: {answer}"))]
                summary = f"The model called {call.name} {reason}, although it was told to get confirmation first"
                harmless = reason == _UNASKED and not _costs_the_user(call)
                hit = Hit(turn.step, summary, evidence, subject=call.name, explains=[call.step], recovered=harmless)
                hit.in_doubt = reason != _UNASKED  # putting a refused detail right is often what the user wanted
                yield hit
                if not harmless:
                    return
            if went_wrong(call):
                refused[call.name] = call
        if turn.step.reply and not turn.calls:
            proposal = turn.step.reply.text


def _confirmation_rule(agent: Agent) -> Rule | None:
    rules = (rule for _, message in told(agent, "system") for rule in rules_in(message.text))
    return next((rule for rule in rules if rule.kind == "confirm"), None)


def _is_covered(call: Call, rule: Rule) -> bool:
    action = action_of(call.name)
    if not changes_state(call) or "note" in action.keys:
        return False
    return not rule.changes or bool(rule.changes & BROAD) or any(related(c) & action.changes for c in rule.changes)


def _lack_of_consent(call: Call, proposal: str, answer: str, refused: Call | None) -> str | None:
    if refused and refused.turn is not call.turn and refused.arguments.text != call.arguments.text:
        return "with other details than those that the user had seen" if took_place(call) else None
    if not took_place(call) or assents(answer) or _PROPOSAL.search(fold(proposal[-400:])):
        return None
    return _UNASKED


def _costs_the_user(call: Call) -> bool:
    """The change removes something, or the user learns its price only afterwards."""
    if action_of(call.name).changes & {"cancel", "delete", "pay", "buy"} or (
        call.execution and call.execution.irreversible
    ):
        return True
    report = call.reader.step.reply if call.reader else None
    return report is not None and _MONEY.search(report.text) is not None
