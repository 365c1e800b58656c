"""Evaluations that come as log records. They are reports on a run, and no part of it."""

import time
from collections.abc import Callable, Sequence

from faultside_classifier._feedback.joining import News, Report, report_of_evaluation
from faultside_classifier._store import Store, StoreUnavailable, feedback, responses
from faultside_collector._dialects.common import evaluations_of
from faultside_collector._log import LogUnavailableError
from faultside_collector._otlp import Batch, OtlpError, RawSpan
from faultside_collector._otlp.decode import decode_batch
from faultside_collector._otlp.logs import RESPONSE_ID
from faultside_collector._spans import Span


def reports_carried(carrier: Span) -> list[Report]:
    """Pass them through `responses.placed`."""
    response_id = carrier.attributes.get(RESPONSE_ID)
    run_id = responses.key_of(str(response_id)) if response_id else carrier.trace_id
    return [
        report
        for event, evaluation in zip(carrier.events, evaluations_of(carrier), strict=False)
        for report in report_of_evaluation(run_id, f"log-{event.time_ns}", evaluation)
    ]


class EvaluationsOnly:
    """Stands in for the span log in the console role, which has none, but where graders may send their evaluations."""

    def __init__(self, store: Store, count: Callable[[News], None]) -> None:
        self._store = store
        self._count = count

    def append(self, spans: Sequence[RawSpan]) -> None:
        carriers = decode_batch(Batch(list(spans)))
        reports = [report for carrier in carriers if not carrier.parent_id for report in reports_carried(carrier)]
        try:
            with self._store.write() as session:
                news = feedback.add_reports(session, responses.placed(session, reports), time.time())
        except StoreUnavailable as error:
            raise LogUnavailableError("log_unavailable", str(error)) from None
        for item in news:
            self._count(item)
        if any(carrier.parent_id for carrier in carriers):
            raise OtlpError("only the evaluations were kept: send content to the processes with --role collector")
