"""The conversation with one judge about one run: a timeline, a classification, and a review of it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from faultside_classifier._core.opinions import Problem, Vote
from faultside_classifier._judge import prompts
from faultside_classifier._judge.accounts import Accounts
from faultside_classifier._judge.answers import (
    SCHEMAS,
    Ballot,
    R,
    Ruling,
    Timeline,
    Uncited,
    Unusable,
    ballot,
    parse,
)
from faultside_classifier._judge.client import Client, Unavailable
from faultside_classifier._judge.dossier import Case, Dossier, estimate_tokens, inert_json
from faultside_classifier._judge.wire import Completion, Question

_SHRINKS = 3
_ADVICE: dict[Problem, str] = {
    "refused": "it declined to answer",
    "cut": "its reply was cut short twice; raise its max_tokens",
    "too_long": "the prompt does not fit its context window; lower --judge-context",
    "malformed": "its reply did not follow the schema",
}


class _NoAnswer(Exception):
    def __init__(self, problem: Problem, detail: str | None = None) -> None:
        super().__init__(detail or _ADVICE[problem])
        self.problem = problem


class Conversation:
    """Each accepted reply is cached, so a hearing that an outage or the budget interrupts resumes where it stopped."""

    def __init__(self, client: Client, accounts: Accounts) -> None:
        self._client = client
        self._accounts = accounts
        self._name = client.endpoint.name

    async def hold(self, case: Case, tokens: int) -> Ballot:
        """Raises `Unavailable` and `OverBudget`. Any other trouble is the judge's answer: a vote with a `problem`."""
        shrinks = 0
        while True:
            dossier = case.dossier(tokens)
            try:
                return await self._converse(dossier)
            except _NoAnswer as failure:
                if failure.problem != "too_long" or shrinks == _SHRINKS:
                    return Ballot(Vote(judge=self._name, problem=failure.problem, detail=str(failure)))
            shrinks, tokens = shrinks + 1, estimate_tokens(dossier.text) // 2

    async def _converse(self, dossier: Dossier) -> Ballot:
        turns = [prompts.opening(dossier.text)]
        timeline = await self._ask(turns, Timeline)
        # A reply may quote the trace, so it goes back into the prompt as inert as the trace did.
        turns += [inert_json(timeline.model_dump()), prompts.CLASSIFY]
        draft = await self._ask(turns, Ruling)
        turns += [inert_json(draft.model_dump()), prompts.REVIEW]
        final = await self._ask(turns, Ruling, check=lambda ruling: ballot(self._name, ruling, dossier))
        return ballot(self._name, final, dossier)

    async def _ask(self, turns: Sequence[str], shape: type[R], check: Callable[[R], object] = lambda reply: None) -> R:
        """A reply that cannot be used gets one objection, and one more chance."""
        question = Question(prompts.SYSTEM, tuple(turns), SCHEMAS[shape], self._client.endpoint.max_tokens)
        request = self._fingerprint(question)
        text = cached = self._accounts.recall(self._name, request)
        objected = False
        while True:
            reply = None
            try:
                reply = parse(text if text is not None else await self._complete(question), shape)
                check(reply)
            except Unusable as flaw:
                if objected:
                    raise _NoAnswer("uncited" if isinstance(flaw, Uncited) else "malformed", str(flaw)) from None
                said = inert_json(reply.model_dump()) if reply else "(a reply that could not be read)"
                question = replace(question, turns=(*turns, said, prompts.objection(str(flaw))))
                text, objected = None, True
            else:
                if cached is None or objected:
                    self._accounts.remember(request, reply.model_dump_json())
                return reply

    async def _complete(self, question: Question) -> str:
        completion = await self._paid(question)
        if completion.ending == "cut":
            completion = await self._paid(replace(question, max_tokens=2 * question.max_tokens))
        if completion.ending == "malformed":
            raise Unusable("it does not follow the schema")
        if completion.ending != "complete":
            raise _NoAnswer(completion.ending)
        return completion.text

    async def _paid(self, question: Question) -> Completion:
        prompt = estimate_tokens("".join((question.system, *question.turns, json.dumps(question.schema))))
        cost = prompt + question.max_tokens
        pay = self._accounts.reserve(self._name, cost)
        try:
            completion = await self._client.complete(question)
            cost = prompt + estimate_tokens(completion.text) if completion.tokens is None else completion.tokens
            return completion
        except Unavailable as error:
            cost = cost if error.billed else 0
            raise
        finally:
            pay(cost)

    def _fingerprint(self, question: Question) -> str:
        judge = self._client.endpoint
        request = (judge.name, judge.model, judge.url, judge.temperature, question.system, question.turns)
        return hashlib.sha256(json.dumps([*request, question.schema]).encode()).hexdigest()
