"""Tickets for when faultside is blind or late, since then the other alerts are quiet for the wrong reason."""

from faultside_classifier._metrics.promql import POSITION
from faultside_classifier._metrics.rules.building import SERVICE, Links, Rule, alert
from faultside_classifier._metrics.rules.faults import TOTAL

_OURS = {"owner": "faultside"}

# An average, so that a process which crashes again and again counts as down.
_DOWN = f"""\
absent({POSITION})
or sum(faultside_stream_partitions) == 0
or avg_over_time(up[15m]) < 0.5
  and up
  and on (job, instance) last_over_time(faultside_build_info[1h])"""

# A refusal at shutdown is retried elsewhere, and the other two reasons left out are not exporters at all.
_LOSING = """\
sum by (reason) (
  rate(faultside_receiver_requests_refused_total{reason!~"shutting_down|forbidden|unsupported"}[5m])
  or label_replace(rate(faultside_receiver_spans_rejected_total[5m]), "reason", "invalid_spans", "", "")
  or label_replace(rate(faultside_quarantined_total[5m]), "reason", "quarantined_$1", "reason", "(.*)")
  or label_replace(rate(faultside_split_traces_total[5m]), "reason", "split_traces", "", "")
  or label_replace(rate(faultside_stream_skipped_records_total[5m]), "reason", "expired_unread", "", "")
) > 0"""

# The second arm is for a detector that raised before the first scrape.
_RAISING = """\
sum by (detector) (
  increase(faultside_detector_errors_total[1h]) > 0
  or faultside_detector_errors_total > 0 unless faultside_detector_errors_total offset 1h
)"""

# Only a service that never paused for a whole day is expected to keep going: one that sleeps at night is not.
# The day ends 12 hours back, or the silence itself would soon count as such a pause.
_SILENT = f"""\
min_over_time({TOTAL}1h[1d] offset 12h) >= 5
and {TOTAL}1h offset 36h
and on () time() - min({POSITION}) < 300
unless {TOTAL}1h > 0"""


def rules(links: Links) -> list[Rule]:
    return [
        alert(
            "FaultsideDown",
            _DOWN,
            links,
            wait="10m",
            labels=_OURS,
            summary="faultside is down",
            description="{{ if $labels.instance }}{{ $labels.instance }} does not answer scrapes."
            "{{ else }}No classifier is reading the log, so no run is counted and no harness fault can page.{{ end }}",
        ),
        alert(
            "FaultsideLagging",
            f"max(timestamp({POSITION}) - {POSITION}) > 300",
            links,
            wait="10m",
            labels=_OURS,
            summary="faultside is behind",
            description="A classifier is {{ $value | humanizeDuration }} behind, and so are the alerts.",
        ),
        alert(
            "FaultsideStuck",
            "faultside_stream_stalled_seconds > 60",
            links,
            wait="1m",
            labels=_OURS,
            summary="faultside is stuck",
            description="{{ $labels.instance }} has classified nothing for {{ $value | humanizeDuration }}.",
        ),
        alert(
            "FaultsideDataDamaged",
            "faultside_data_damaged == 1",
            links,
            linger="15m",
            labels=_OURS,
            summary="faultside's data is damaged",
            description="{{ $labels.instance }} has met a corrupt page. Its log names the file.",
        ),
        alert(
            "FaultsideDiskFull",
            'increase(faultside_traces_expired_total{reason="disk"}[6h]) > 0',
            links,
            labels=_OURS,
            summary="faultside's disk is full",
            description="{{ $labels.instance }} deletes runs before their time, to make room for new ones.",
        ),
        alert(
            "FaultsideLosingSpans",
            _LOSING,
            links,
            wait="15m",
            linger="15m",
            labels=_OURS,
            summary="faultside is losing spans",
            description="Spans have been refused or set aside for 15 minutes. Reason: {{ $labels.reason }}.",
        ),
        alert(
            "FaultsideDetectorFailing",
            _RAISING,
            links,
            labels=_OURS,
            summary="The detector {{ $labels.detector }} raises",
            description="{{ $labels.detector }} raised in the last hour, so the faults that it looks for go unseen in "
            "those runs.",
        ),
        alert(
            "FaultsideServiceSilent",
            _SILENT,
            links,
            wait="10m",
            labels={"owner": "harness"},
            summary=f"No runs from {SERVICE}",
            description=f"{SERVICE} usually has runs every hour, and has had none for over an hour.",
            runs_url=links.runs(),
        ),
    ]
