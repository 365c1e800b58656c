"""What a run's last word says of how it went."""

from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.results import reports_error
from faultside_classifier._core.prose.claims import REGRET, admits_failure
from faultside_classifier._core.prose.phrases import Phrases, ends, fold, sentences
from faultside_classifier._core.prose.replies import inability
from faultside_collector._runs import Agent, Call, Run
from faultside_collector._values import plain, words

_MISHAP = Phrases(
    "error*, erreur*, erro, fail*, problem*, problème*, issue, issues, techni*, broke*, crash*",
    "i don't have, i do not have, i have no",
)


@once_per_run
def went_badly(run: Run) -> bool:
    """The run died, or its last word says that it did not do the job."""
    speaker = run.last_turn.agent if run.last_turn else None
    return died(run) or _owns_up(run.answer.text or "", speaker)


def _owns_up(answer: str, agent: Agent | None) -> bool:
    """Models regret bad news in the same words as a failure. News is what their last calls had just found."""
    if not admits_failure(answer):
        return False
    recent = agent.calls[-8:] if agent else []
    sound = [call for call in recent if call.reader and call.reader.next is None and _brought_news(call)]
    if not sound or inability(answer):
        return True
    asked = words(" ".join((call.arguments.text or "")[:1000] for call in recent))
    found = words(" ".join(plain((call.result.text or "")[:4000]) for call in sound)) - asked
    news = {word for word in found if len(word) > 3 or word.isdigit()}
    broken = {word for call in recent if call.failed for word in words(call.name)}
    rest = [REGRET.remove(fold(sentence)) for sentence in sentences(ends(answer))]
    setbacks = (words(sentence) for sentence in rest if admits_failure(sentence) or _MISHAP.search(sentence))
    return any(len(said & news) < 2 or said & broken for said in setbacks)


def _brought_news(call: Call) -> bool:
    said, before = call.result.text, call.agent.calls[max(0, call.position - 3) : call.position]
    if said is None or call.failed or any(other.name == call.name and other.result.text == said for other in before):
        return False
    work = [call, *(call.delegate.calls[-1:] if call.delegate else ())]
    if any(c.failed or (c.execution and c.execution.raw_error) or any(r.failed for r in c.remotes) for c in work):
        return False
    return not inability(said) if len(work) > 1 else not (reports_error(said) or admits_failure(said))
