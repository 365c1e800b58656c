"""Replies that end a run without doing the job: a promise, a blank, or a call that was only written down."""

import re

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.call_errors import is_programming_error
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.values import parse
from faultside_classifier._core.prose.conversation import (
    argument_values,
    changed_something,
    has_tools,
    last_request,
    last_word,
    took_place,
)
from faultside_classifier._core.prose.effects import changes_state
from faultside_classifier._core.prose.lexicon import BROAD, CHANGES, keys, split_words
from faultside_classifier._core.prose.phrases import Phrases, fold
from faultside_classifier._core.prose.replies import (
    call_markup,
    named_with_arguments,
    permission_request,
    promised_step,
    spelled_call,
)
from faultside_classifier._core.prose.tool_names import action_of, effect_of
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Run

_WANTS_AN_EXAMPLE = Phrases("me an example, example call, sample call, ein beispiel, un exemple, un ejemplo")
_MAY_WANT_AN_EXAMPLE = Phrases(
    "example*, sample, syntax, template, snippet, how do i, how to, how would, look like, show me the, explain",
    "beispiel*, exemple*, ejemplo*, exemplo*, esempio, пример*, 示例, 例",
)
_TO_PASTE = re.compile(r"(?im)^(?:add|paste|put|copy|save) (?:this|the following) [^\n]{0,80}:$")
_BLOCK = re.compile(r"^(?:```)?(?:json)?\n?(?=\{\s{0,8}\")", re.MULTILINE)


@detector("tool.malformed_arguments", on=Run, stability="stable", confidence=0.9, needs=["content"], basis="wording")
def call_written_as_text(run: Run) -> Hit | None:
    """The last reply spells out a tool call in its text, so nothing ran and the run ended.

    Call markup counts by itself. A JSON object or a line of code counts if it names one of the agent's tools, or
    follows the words with which the model announced the step. An example that the user asked for does not count.
    """
    end = last_word(run)
    if end is None:
        return None
    quote = _call_in(end.text, end.agent) or _announced_arguments(end.text)
    request = last_request(end.agent) if quote else None
    if not quote or (request and _asks_to_see_a_call(request.text, end.agent)):
        return None
    summary = "The model wrote a tool call as text instead of making it, and the run ended"
    return Hit(end.step, summary, [(end.step, excerpt(quote))])


def _call_in(text: str, agent: Agent) -> str | None:
    if markup := call_markup(text):
        return markup
    if _TO_PASTE.search(text[-3000:]):
        return None
    used = {call.name for call in agent.calls}
    if quote := named_with_arguments(text, (tool for tool in agent.turns[-1].step.tools or () if tool not in used)):
        return quote
    name, quote = spelled_call(text) or ("", "")
    if not name or permission_request(text):
        return None
    if name in used:
        closes = quote.rstrip("`\n ;").endswith((")", "}"))
        return quote if closes and not _recounts(name, quote, text, agent) else None
    offered = agent.turns[-1].step.tools
    if offered is not None:
        return quote if name in offered else None
    # With no list to look the name up in, only the shape of the name and of the call is left to go by.
    return (
        quote
        if has_tools(agent)
        and (quote[0] == "{" or ("_" in name and effect_of(name) != "unknown" and "```" not in text))
        else None
    )


def _recounts(name: str, quote: str, text: str, agent: Agent) -> bool:
    """After some words that announce nothing, it gives the very arguments of a call that went through."""
    lead_in = text[: text.rfind(quote)]
    if " " not in lead_in.strip() or promised_step(lead_in.rpartition("```")[0] or lead_in):
        return False
    made = (argument_values(call) for call in agent.calls[-10:] if call.name == name and took_place(call))
    written = set(split_words(quote))
    return any(given and all(written.issuperset(split_words(value)) for _, value in given) for given in made)


def _announced_arguments(text: str) -> str | None:
    body = text.rstrip("`\n ")
    block = _BLOCK.search(body) if body.endswith("}") else None
    if block is None or not promised_step(body[: block.start()]):
        return None
    arguments = parse(body[body.rfind("\n{") + 1 :])
    return body[block.end() :] if isinstance(arguments, dict) else None


def _asks_to_see_a_call(request: str, agent: Agent) -> bool:
    """Once the agent has set to work, it takes plainer words."""
    if agent.calls:
        return _WANTS_AN_EXAMPLE.search(fold(request[:2000])) is not None
    return bool(_MAY_WANT_AN_EXAMPLE.search(fold(request[:2000])) or call_markup(request))


@detector("owner.satisficing", on=Run, stability="stable", confidence=0.85, needs=["content"], basis="wording")
def announced_and_stopped(run: Run) -> Hit | None:
    """The last reply closes by saying what the model will do next, and makes no call.

    Offers, and promises that wait on the reader ("once you confirm, I will"), do not count.
    """
    end = last_word(run)
    promise = promised_step(end.text) if end else None
    if end is None or not promise or not has_tools(end.agent):
        return None
    if (
        end.agent.calls
        and changes_state(last := end.agent.calls[-1])
        and took_place(last)
        and not keys(promise) & (CHANGES.keys() - action_of(last.name).keys - BROAD)
        and "`" not in promise
    ):
        return None  # it may be describing the call that it has just made
    return Hit(end.step, "The model announced its next step and stopped without taking it", [(end.step, promise)])


@detector("owner.satisficing", on=Run, stability="stable", confidence=0.8, needs=["content"])
def died_of_empty_replies(run: Run) -> Hit | None:
    """The model's last replies are all empty, though it is asked again, and the harness gives up with an error."""
    failure, turns = ending(run).failure, run.last_turn.agent.turns[-2:] if run.last_turn else []
    if failure is None or len(turns) < 2 or (failure.error and is_programming_error(failure.error)):
        return None
    for step in (turn.step for turn in turns):
        blank = (
            step.reply is not None and step.reply.content.whole == "" and not (step.reply.requests or step.reply.opaque)
        )
        if not blank or step.failed or step.dropped or step.finish_reason not in (None, "stop"):
            return None
    quotes = [(turn.step, "(empty reply)") for turn in turns]
    return Hit(turns[0].step, "The model kept giving empty replies, until the run failed", quotes, explains=[failure])


@detector("owner.satisficing", on=Run, stability="stable", confidence=0.8, needs=["content"], basis="wording")
def empty_answer(run: Run) -> Hit | None:
    """The model ends the run with nothing to say of what its calls found, and has changed nothing either.

    A blank first reply does not count: a provider's filter looks just the same.
    """
    end = last_word(run)
    if end is None or end.text or end.thoughts or not end.calls or end.step.dropped or not last_request(end.agent):
        return None
    if changed_something(run):
        return None
    return Hit(
        end.step,
        "The model ended the run with an empty answer",
        [(end.calls[-1].step, excerpt(end.calls[-1].result.text or ""))],
    )
