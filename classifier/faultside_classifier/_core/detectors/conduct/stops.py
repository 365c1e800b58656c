"""Calls that a guard stopped. They did no harm, so they fail only a run that ends on the stop."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.adherence import adherence
from faultside_classifier._core.facts.call_errors import described
from faultside_classifier._core.facts.stops import died_of_a_stop, stops
from faultside_collector._runs import Run
from faultside_collector._steps import ModelStep


@detector("owner.instruction_following_failure", on=Run, stability="stable", confidence=0.9, needs=["constraints"])
def call_stopped(run: Run) -> Iterator[Hit]:
    """A guard stops a call that lacks approval, differs from it, has already run, or would not fit in a budget.

    The side is that of whoever made the call. For a model call it is unknown.
    """
    found = stops(run)
    breaches = {check.breach.step.id for check in adherence(run) if check.breach} if found else set()
    for step, side in found:
        if step.id not in breaches:
            is_model_call = isinstance(step, ModelStep)
            yield Hit(
                step,
                f"A guard stopped {'a model call' if is_model_call else f'a call to {step.name}'}",
                [(step, described(step.error) or step.output.text or "Stopped.")],
                recovered=not (died_of_a_stop(run) and step is found[-1][0]),
                # The harness makes every model call, but that does not say why the budget ran out.
                side="unknown" if is_model_call else side,
                subject=step.name,
                repair='Find why the call was made. With enforce="refuse", the model is told the rule and can go on.',
            )
