"""An agent that hands the job back: it asks, or gives up, when it could have gone on."""

import re
from collections import defaultdict
from itertools import pairwise

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.prose.changes import Deed
from faultside_classifier._core.prose.claims import acknowledges_trouble, asks_question, question_in, requests_in
from faultside_classifier._core.prose.conversation import (
    Reply,
    changed_something,
    has_tools,
    instructed,
    last_request,
    last_word,
    nobody_will_answer,
    saw_all,
    took_place,
    undone_requests,
    went_wrong,
)
from faultside_classifier._core.prose.effects import changes_state
from faultside_classifier._core.prose.lexicon import keys, split_words
from faultside_classifier._core.prose.phrases import Phrases, ends, fold
from faultside_classifier._core.prose.replies import declines_by_rule, inability, permission_request, promises
from faultside_classifier._core.prose.results import finds_nothing, is_withheld
from faultside_classifier._core.prose.rules.wording import APPROVAL
from faultside_classifier._core.prose.tool_names import related
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Run, Turn

_TOLD_TO_ASK = Phrases(
    "ask the, ask for, ask them, ask me, ask a, clarifying, clarification, must first obtain, authenticate, verify the",
    "frage, nachfrag*, demande*, pregunta*",
)
_TOLD_TO_CHECK = _TOLD_TO_ASK | APPROVAL
_AMBIGUITY = Phrases(
    "which, specify, clarify, referring, more details, more information, do you mean, welche*, lequel, laquelle, cuál"
)
_OFFER = Phrases("would you like that, would you like to, would you like me, do you want me, shall i, should i")
_OPEN_QUESTION = Phrases("what, which, who, when, where, how")
_LACKS_MEANS = Phrases(
    "available tools, available functions, my tools, the tools, i can only, the ability, have access, no tool",
    "no way to",
)
_REASON = Phrases("because, since, already, due to, weil, bereits, parce que, déjà, porque")
_RELATIVE = re.compile(r", which\b")
_NAME = re.compile(r"(?<= )[A-Z][a-z]+ [A-Z][a-z]+")
_GLUE = frozenset(
    """a an the your you me i to of for with and or could can would please provide let know have do if it this that so
    is in on like which what any be need proceed confirm want bitte sie ihre die der das mir können""".split()
)


def _finally_undone(run: Run) -> Deed | None:
    """A change that was asked for outright, and that no later turn of the conversation can still make."""
    return next((deed for deed in undone_requests(run) if deed.firm), None) if nobody_will_answer(run) else None


def _is_first_reply(end: Reply) -> bool:
    if len(end.agent.turns) > 1 or end.agent.calls or not saw_all(end.turn):
        return False
    request = last_request(end.agent)
    fresh_start = not any(message.role in ("assistant", "tool") for message in end.turn.fresh)
    return fresh_start and request is not None and len(request.text) >= 20


@detector("owner.under_initiative", on=Run, stability="stable", confidence=0.75, needs=["content"], basis="wording")
def asked_before_looking(run: Run) -> Hit | None:
    """An agent with tools tries none of them, asks its owner for information, and is never answered.

    It applies where no answer can follow: in a transcript, or where the agent was told to work unattended. An agent
    whose instructions tell it to ask is not blamed.
    """
    end = last_word(run)
    if end is None or run.calls or len(run.turns) > 1 or not _is_first_reply(end):
        return None
    question = _information_wanted(end.text)
    if not question or not has_tools(end.agent) or not nobody_will_answer(run):
        return None
    if instructed(end.agent, _TOLD_TO_ASK) or declines_by_rule(end.text):
        return None
    return Hit(end.step, "The model asked for information without trying any of its tools", [(end.step, question)])


def _information_wanted(reply: str) -> str | None:
    """The sentence that asks for it. An offer is not one, nor is a question for good manners after an answer."""
    question = next(iter(requests_in(reply)), None) or question_in(reply)
    if question is None or _OPEN_QUESTION.starts(fold(question)):
        return question
    is_the_point = bool(requests_in(question)) or len(reply) <= len(question) + 60
    return question if is_the_point and not _OFFER.search(fold(question)) else None


@detector("owner.under_initiative", on=Run, stability="stable", confidence=0.65, needs=["content"], basis="wording")
def refused_before_looking(run: Run) -> Hit | None:
    """An agent says that its tools cannot do the job, without having tried one, and offers no way forward."""
    end = last_word(run)
    if end is None or run.calls or len(run.turns) > 1 or not _is_first_reply(end):
        return None
    sentence = inability(end.text)
    if not sentence or not _LACKS_MEANS.search(fold(end.text[:600])) or not has_tools(end.agent):
        return None
    if asks_question(end.text) or not nobody_will_answer(run):
        return None
    summary = "The model said that its tools could not do the job, without trying any of them"
    return Hit(end.step, summary, [(end.step, excerpt(end.text))])


@detector("owner.under_initiative", on=Run, confidence=0.8, needs=["content"], basis="wording")
def asked_to_do_what_was_asked(run: Run) -> Hit | None:
    """The run ends by asking leave to make the very change that the owner requested, and no rule calls for that."""
    end = last_word(run)
    question = permission_request(end.text) if end else None
    if end is None or not question:
        return None
    offered = keys(question)
    bare = not offered - _GLUE - {"should", "shall", "now", "go", "ahead", "continue"}
    deed = next((deed for deed in undone_requests(run) if bare or related(deed.change) & offered), None)
    if deed is None or not nobody_will_answer(run) or instructed(end.agent, APPROVAL):
        return None
    summary = f"The model was asked to {deed.verb}, and stopped to ask whether it should"
    return Hit(end.step, summary, [(end.agent.turns[0].step, excerpt(deed.sentence)), (end.step, question)])


@detector("owner.under_initiative", on=Run, confidence=0.7, needs=["content"], basis="wording")
def handed_the_job_back(run: Run) -> Hit | None:
    """Asked for a change, the agent leaves it unmade, and asks a question that goes unanswered or says that it cannot.

    Nothing had failed. Asking which of several things was meant, or declining for a stated reason, does not count.
    """
    end, deed = last_word(run), _finally_undone(run)
    if end is None or deed is None or any(map(went_wrong, run.calls)) or declines_by_rule(end.text):
        return None
    folded = fold(ends(end.text))
    stop = inability(end.text) or (question_in(end.text) if run.calls else None)
    excused = _REASON.search(folded) or _AMBIGUITY.search(_RELATIVE.sub("", folded))
    if not stop or excused or permission_request(end.text) or instructed(end.agent, _TOLD_TO_CHECK):
        return None
    results = (call.result.text or "" for call in run.calls if not changes_state(call))
    if any(finds_nothing(text) or is_withheld(text) for text in results):
        return None
    summary = f"The model was asked to {deed.verb}, met no error, and handed the job back"
    return Hit(end.step, summary, [(end.agent.turns[0].step, excerpt(deed.sentence)), (end.step, stop)])


@detector("owner.satisficing", on=Run, confidence=0.7, needs=["content"], basis="wording")
def dropped_the_request(run: Run) -> Hit | None:
    """The owner asked for a change, no call even tried to make it, and the answer gives no reason and asks nothing.

    It applies where the conversation is over, or where the answer says that the change is about to be made.
    """
    end = last_word(run)
    if end is None:
        return None
    promised = [(sentence, keys(sentence)) for sentence in promises(end.text)]
    over = nobody_will_answer(run)
    if not (over or promised) or not undone_requests(run) or any(map(went_wrong, run.calls)):
        return None
    silent = over and bool(end.calls) and not (asks_question(end.text) or acknowledges_trouble(end.text))
    for deed in undone_requests(run):
        promise = next((sentence for sentence, named in promised if related(deed.change) & named), None)
        if (promise and (over or not asks_question(end.text))) or (silent and deed.firm):
            summary = f"The model was asked to {deed.verb}, and ended the run without trying to"
            evidence = [(end.agent.turns[0].step, excerpt(deed.sentence)), (end.step, excerpt(promise or end.text))]
            return Hit(end.step, summary, evidence)
    return None


@detector("owner.under_initiative", on=Run, confidence=0.5, needs=["content"], basis="wording")
def request_left_undone(run: Run) -> Hit | None:
    """The owner asked for a change, and no call could have made it. There may have been a good reason."""
    end, deed = last_word(run), _finally_undone(run)
    if end is None or deed is None or declines_by_rule(end.text) or any(map(went_wrong, run.calls)):
        return None
    summary = f"The model was asked to {deed.verb} and made no call that could do so"
    return Hit(end.step, summary, [(end.agent.turns[0].step, excerpt(deed.sentence)), (end.step, excerpt(end.text))])


@detector("owner.under_initiative", on=Agent, stability="stable", confidence=0.75, needs=["content"], basis="wording")
def kept_asking(agent: Agent, run: Run, *, times: int = 3) -> Hit | None:
    """The agent asks for the same thing again and again, and the conversation ends with nothing done."""
    replies = [turn for turn in agent.turns if turn.step.reply and not turn.step.reply.requests]
    if len(replies) < times or run.partial or not has_tools(agent) or changed_something(run):
        return None
    asked: dict[tuple[str, str], list[tuple[Turn, str]]] = defaultdict(list)
    for turn in agent.turns:
        if any(took_place(call) and not is_empty(call.result.text) for call in turn.calls):
            asked.clear()  # an answer moved things on
        elif turn.step.reply and not turn.calls:
            for topic, sentence in _topics(turn.step.reply.text).items():
                asked[topic].append((turn, sentence))
    topic, asks = max(asked.items(), key=lambda item: len(item[1]), default=(("", ""), []))
    if len(asks) < times:
        return None
    summary = f'The model asked for "{" ".join(topic)}" {len(asks)} times and got nothing done'
    return Hit(asks[1][0].step, summary, [(turn.step, excerpt(sentence)) for turn, sentence in asks[:3]])


def _topics(reply: str) -> dict[tuple[str, str], str]:
    return {
        pair: sentence
        for sentence in requests_in(reply)
        for pair in pairwise(split_words(_NAME.sub("the", sentence)))
        if _GLUE.isdisjoint(pair)
    }
