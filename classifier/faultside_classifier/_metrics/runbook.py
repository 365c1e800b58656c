"""What to do about each alert. The server shows it at `/runbook`, and `docs/alerts.md` has a generated copy."""

from dataclasses import dataclass


@dataclass(slots=True, frozen=True)
class Entry:
    """Plain text, in which backticks mark code."""

    alert: str
    meaning: str
    steps: tuple[str, ...]

    @property
    def anchor(self) -> str:
        return self.alert.lower()


_OPEN_RUNS = "Open the alert's `runs_url`, then any run in the list. Its page marks the span at fault."

RUNBOOK = (
    Entry(
        "FaultsideHarnessFaults",
        "The code around the model is failing runs fast enough to use up the error budget within days. This is the "
        "only alert that pages.",
        (
            _OPEN_RUNS,
            "If the failures share one version, roll that release back. The Fault sides dashboard splits them by "
            "version.",
            "If they span versions, look for what else changed: a credential, a model name, a limit, a memory store.",
            "`faultside flaws` groups the failures, and `faultside flaws show ID` writes a repair brief with the line "
            "of code.",
            "If the verdict is wrong, or the flaw can wait, open it from the alert's `flaws_url` and mute it. "
            "The alert ends at the next evaluation, and the flaw is still counted apart.",
        ),
    ),
    Entry(
        "FaultsideHarnessFaultsByWording",
        "The harness seems to be failing runs as fast as would page, but the findings rest on what a person or a model "
        "wrote, or on a tool's name. Those can mislead, so nobody is woken.",
        (
            _OPEN_RUNS,
            "If the evidence holds, go on as for `FaultsideHarnessFaults`.",
            "If it does not, correct the verdict on the run's page and mute the flaw.",
        ),
    ),
    Entry(
        "FaultsideHarnessBudgetBurn",
        "Over three days the harness failed more runs than the SLO allows, and it is still doing so. The rate is too "
        "low to wake anyone.",
        (
            "`faultside flaws` ranks the recurring causes by harm. Start with the first harness flaw.",
            "After the repair, `faultside compare` checks that the flaw fell and that nothing else broke.",
            "If the service cannot meet the SLO yet, give it its own with `faultside rules --service-slo NAME=0.95`.",
        ),
    ),
    Entry(
        "FaultsideModelFaults",
        "The model is failing a large share of runs although the harness showed it what it needed. This is for "
        "whoever owns the prompt and the choice of model.",
        (
            _OPEN_RUNS,
            "Check whether the model, the prompt or the mix of tasks changed. The Cost, latency and reliability "
            "dashboard compares models and versions.",
            "`faultside explain MODE` gives the repair for the mode in the alert. A guard in the harness is often "
            "quicker than a change of model.",
        ),
    ),
    Entry(
        "FaultsideEnvironmentFaults",
        "A remote service, the model's provider or the sandbox is failing a large share of runs. This is for the "
        "owner of that service.",
        (
            _OPEN_RUNS,
            "Take the host and the error in the evidence to its owner, or check the provider's status page.",
            "For 429s, raise the quota or lower concurrency. For an outage, switch to a fallback if there is one.",
        ),
    ),
    Entry(
        "FaultsideUnexplainedFailures",
        "A large share of runs is failing and the traces do not show why. A harness fault among them would not page.",
        (
            "Open the alert's `runs_url`. Each run shows the evidence that it failed, and what its trace lacks.",
            "`faultside doctor` names the change to the instrumentation that would explain most.",
        ),
    ),
    Entry(
        "FaultsideReleaseRegression",
        "The newest version of a service fails far more often, on the side in the alert, than the versions before it "
        "did. Chance is an unlikely cause, but a change in the mix of tasks is possible.",
        (
            _OPEN_RUNS,
            "Stop the rollout, or roll back.",
            "`faultside compare` on the two versions shows which tasks broke.",
        ),
    ),
    Entry(
        "FaultsideNewEdit",
        "The newest version of a service cuts, masks, summarises or otherwise changes something on its way to or from "
        "the model, far more often than the versions before it. No run need have failed yet.",
        (
            "Open the alert's `runs_url`. A run's page shows each edit, with what was sent and what arrived.",
            "If nobody meant it, look in the release for a new limit, filter or library version.",
            "If it is meant, declare it in the code or the settings file. Declared edits open no ticket.",
        ),
    ),
    Entry(
        "FaultsideKpiDropped",
        "A KPI over the last hour is far worse than over the day before it. Runs may still be succeeding.",
        (
            "Find the KPI on the Coordination dashboard, and see whether the change lines up with a release.",
            "Open the alert's `runs_url`. Runs that recovered carry findings too.",
            "If the change was intended, silence the alert. It ends by itself as the baseline catches up.",
        ),
    ),
    Entry(
        "FaultsideServiceSilent",
        "A service that has runs around the clock has closed none for an hour. Either its agents "
        "have stopped or their spans no longer arrive, and its other alerts cannot fire.",
        (
            "Check that the service is running and has traffic.",
            "Look in its log for export errors, and check its OTLP endpoint and token.",
            "If the service was retired or renamed, the alert ends by itself after about 12 hours.",
        ),
    ),
    Entry(
        "FaultsideDown",
        "A faultside process does not answer scrapes, or no classifier is reading the log and so no fault can page.",
        (
            "Check that `faultside serve` is running, and read its log. `GET /healthz` needs no token.",
            "On Prometheus's targets page, a 401 means that the scrape lacks the read token.",
            "Spans that were acknowledged are in the log, and are classified once a classifier is back.",
        ),
    ),
    Entry(
        "FaultsideLagging",
        "A classifier is minutes behind the spans that have arrived, or stuck. Alerts are late by as much.",
        (
            "On the Pipeline health dashboard, errors with the cause `store` mean that the database is in trouble.",
            "A backlog that stands still while the lag grows means that Kafka cannot be reached.",
            "With no errors and a growing backlog, add classifiers, up to the number of partitions.",
        ),
    ),
    Entry(
        "FaultsideStuck",
        "A classifier is running but has finished nothing for minutes, so no run closes on its partitions. Spans wait "
        "in the log.",
        (
            "Its log gives the error, or the line at which it hangs.",
            "If another session holds a lock, find it with `pg_blocking_pids` and end it. Frozen faultside processes "
            "are ended without help.",
            "If the database is down or the disk is full, mend that, and it goes on by itself.",
            "If it hangs in a detector, switch that one off in the settings file and restart.",
        ),
    ),
    Entry(
        "FaultsideDataDamaged",
        "The store or the span log has a corrupt page. If `GET /healthz` gives 503, no run is being classified.",
        (
            "For a data folder, stop the server, run `faultside recover --data DIR`, and start it again. The command "
            "says what was lost.",
            "For PostgreSQL, `REINDEX` the index that the log names, or restore a backup.",
            "Check the disk, and that nothing else writes to the folder.",
        ),
    ),
    Entry(
        "FaultsideDiskFull",
        "The disk is too small for `--retain-gb`, or something else has filled it. Classification goes on, and the "
        "oldest runs are deleted early.",
        ("Add disk, or lower `--retain-gb` to about two thirds of the disk's size.",),
    ),
    Entry(
        "FaultsideDetectorFailing",
        "A detector raised an exception. It found nothing in those runs, which have the gap `detector_failed`. The "
        "other detectors and the verdicts go on.",
        (
            "The server's log names the exception and its line, once for each detector and kind of exception.",
            "Fix it if it is a plugin, and report it if it is built in. The settings file can switch it off.",
            "After the fix, `faultside reclassify` judges the stored runs again.",
        ),
    ),
    Entry(
        "FaultsideLosingSpans",
        "faultside has been refusing requests or setting spans aside for a while, so runs are missing or incomplete.",
        (
            "The Pipeline health dashboard gives the reason, and the server's log has examples.",
            "For `overloaded` or `log_full`, add capacity or disk. Exporters retry for about ten seconds and then "
            "drop the batch.",
            "For `unauthenticated`, a sender has the wrong token. For `too_large`, lower its batch size.",
            "For `split_traces`, an OpenTelemetry Collector writes to the topic without the `murmur2` hasher.",
            "For `expired_unread`, the log dropped records before a classifier read them. Lengthen its retention.",
        ),
    ),
)
