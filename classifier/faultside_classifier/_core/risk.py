"""How likely a run is to have failed, from its findings and a few weak signs, when no model has been learned."""

from faultside_classifier._core.prose.claims import admits_failure
from faultside_classifier._core.verdict import Verdict
from faultside_collector._runs import Run

# Each is the chance, set by judgement, that the sign alone means a failure.
_BY_OUTCOME = {"failed": 0.9, "incomplete": 0.3}
_ANY_RUN = 0.05
_ADMISSION = 0.3
_LAST_CALL_FAILED = 0.15


def rule_risk(run: Run, verdict: Verdict) -> float:
    """Treats the signs as independent. Only a failed run reaches 0.9."""
    clear = 1 - _BY_OUTCOME.get(verdict.outcome, _ANY_RUN)
    strongest: dict[str, float] = {}
    for finding in verdict.findings:
        chance = finding.confidence * (0.1 if finding.recovered else 0.7)
        strongest[finding.detector] = max(chance, strongest.get(finding.detector, 0.0))
    for chance in strongest.values():
        clear *= 1 - chance
    if run.answer.text and admits_failure(run.answer.text):
        clear *= 1 - _ADMISSION
    if run.calls and run.calls[-1].failed:
        clear *= 1 - _LAST_CALL_FAILED
    return round(1 - clear if verdict.outcome == "failed" else min(1 - clear, 0.89), 4)
