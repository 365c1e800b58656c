"""Results of which the model was shown only a part."""

import re

from faultside_classifier._core.detector import Hit, Quote, detector, only
from faultside_classifier._core.facts.cuts import (
    changed_results,
    shortening,
    shown_later,
)
from faultside_classifier._core.prose.recovery import may_have_hurt
from faultside_collector._runs import Call, Run


def _is_tabular(text: str) -> bool:
    """Records, of which each one counts: JSON, or many rows that are bulleted or hold a figure."""
    rows = re.split(r"\n|; ", text[:8000])[:20]
    listed = sum(bool(re.search(r"\d|^[-*•] ", row)) for row in rows)
    return text.lstrip()[:1] in "{[" or (len(rows) >= 5 and listed > len(rows) * 0.7)


@only(changed_results)
@detector("tool.mistranslation", on=Call, stability="stable", confidence=0.85, live=True, needs=["content"])
def result_cut(call: Call, run: Run) -> Hit | None:
    """The model is shown only part of a result. That fails the run only if it is data and nothing marks the cut."""
    cut = shortening(call)
    if cut is None:
        return None
    full, shown, announced = cut
    step = call.executions[-1]
    size = (step.output.size if step.output.text is full else None) or len(full)
    quotes: list[Quote] = [(call.step, f"The result has {size} characters.")]
    quotes.append((call.reader.step if call.reader else call.step, f"…{shown[-160:]}"))
    around = max(0, len(shown) - 1500)
    return Hit(
        call.step,
        f"The model was shown {len(shown)} of the {size} characters that {call.name} returned, "
        + ("with the cut marked" if announced else "with nothing to mark the cut"),
        quotes,
        recovered=announced or shown_later(call) or not (_is_tabular(full) or may_have_hurt(step, run)),
        subject=call.name,
        sent=full[around:],
        arrived=shown[around:],
        repair="Say in the result that it was cut and how to get the rest, or page it.",
    )
