"""`faultside outcomes`: real outcomes and people's labels, in and out of a server."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import httpx

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted, percent
from faultside_classifier._feedback.joining import FeedbackError
from faultside_classifier._feedback.labels_file import Label
from faultside_classifier._feedback.rows import csv_lines, entries_of, json_lines
from faultside_classifier._store import Store, batches
from faultside_classifier._store.feedback import MAX_NAME, MAX_NOTE, FeedbackStore
from faultside_classifier._store.spans import stored_spans
from faultside_collector._otlp import encode_json
from faultside_console._access import READ_TOKEN_VARIABLE, SEND_TOKEN_VARIABLE
from faultside_console._inputs import Refusal, open_labels
from faultside_console._remote import Remote, cause_of
from faultside_console._store_options import open_chosen, store_options
from faultside_console._terminal import Progress, echo, echo_file, echo_json, safe, table

_ROWS_A_REQUEST = 500


@click.group("outcomes", short_help="Import real outcomes, export labels, and see each detector's precision.")
def command() -> None:
    """Import real outcomes into a server, export people's labels, and see each detector's precision on them."""


@command.command("import", short_help="Report the outcomes in a labels file to a running server.")
@click.argument("labels", type=click.Path(readable=False, allow_dash=True))
@click.option("--url", default="http://127.0.0.1:4318", show_default=True, help="The server's address.")
@click.option("--by", metavar="NAME", help="Who or what the outcomes come from.  [default: the file's name]")
def import_outcomes(labels: str, url: str, by: str | None) -> None:
    """Report the outcomes in a labels file (JSON Lines or CSV) to a running server.

    A row with a fault_side or a mode also corrects the run's label. Importing a file again changes nothing. If the
    server needs a token, set FAULTSIDE_SEND_TOKEN.
    """
    rows = open_labels(labels)
    try:
        entries_of(rows, by)
    except FeedbackError as error:
        raise Refusal(f"{labels}: {error}") from None
    waiting = _send(rows, url, (by or Path(labels).name)[:MAX_NAME])
    echo(f"Imported the outcomes of {counted(len(rows), 'run')}.")
    if waiting:
        echo(f"The server has no closed run for {waiting:,} of them. It keeps those outcomes, in case the runs come.")


def _send(rows: Sequence[Label], url: str, by: str) -> int:
    server = Remote(url, SEND_TOKEN_VARIABLE, READ_TOKEN_VARIABLE)
    waiting, done, progress = 0, 0, Progress()
    try:
        with server.client() as http:
            for some in batches(rows, _ROWS_A_REQUEST):
                body = "\n".join(map(_json_row, some))
                waiting += _waiting(http.post("/api/outcomes", params={"by": by}, content=body))
                done += len(some)
                progress.update(f"Importing: {done:,} of {len(rows):,}".format)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError) as error:
        so_far = f"\nThe first {done:,} rows were imported. It is safe to import the file again." if done else ""
        raise Refusal(f"cannot import into {server.name}: {cause_of(error)}{so_far}") from None
    finally:
        progress.clear()
    return waiting


def _json_row(row: Label) -> str:
    kept = dataclasses.replace(row, task=None, variant=None, trial=None, note=row.note and row.note[:MAX_NOTE])
    return json.dumps(dataclasses.asdict(kept))


def _waiting(response: httpx.Response) -> int:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise ValueError(f"it needs its send token; set {SEND_TOKEN_VARIABLE}")
    try:
        reply = response.json()
        if response.is_success:
            return int(reply["waiting"])
        detail = reply["detail"]
    except (ValueError, KeyError, TypeError):
        detail = "this is not a faultside server's reply"
    raise ValueError(f"HTTP {response.status_code}: {detail}")


@command.command("export", short_help="Write labels and reported outcomes as a labels file.")
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV that is safe to open in a spreadsheet, not JSON Lines.")
@click.option(
    "--traces",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write these runs' spans here, as OTLP/JSON.",
)
@store_options
def export(as_csv: bool, traces: Path | None, data: Path, database: str | None) -> None:
    """Write people's labels and reported outcomes to standard output, as a labels file for `eval` and `learn`."""
    with open_chosen(data, database) as store:
        verdicts = FeedbackStore(store).reviewed()
        if traces:
            verdicts = _writing_traces(verdicts, store, traces)
        for line in (csv_lines if as_csv else json_lines)(verdicts):
            echo_file(line)


def _writing_traces(verdicts: Iterator[Verdict], store: Store, path: Path) -> Iterator[Verdict]:
    missing = 0
    try:
        with path.open("w", encoding="ascii") as file:
            for verdict in verdicts:
                with store.read() as session:
                    spans = stored_spans(session, verdict.run_id)
                if spans:
                    print(json.dumps(encode_json(spans)), file=file)
                missing += not spans
                yield verdict
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
    if missing:
        echo(f"The store has no spans for {counted(missing, 'run')}: expired, or never sent.", err=True)


@command.command("precision", short_help="Show how often people's labels bore each detector out.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@store_options
def precision(as_json: bool, data: Path, database: str | None) -> None:
    """Show each detector's precision on the runs that people have confirmed or corrected."""
    with open_chosen(data, database) as store:
        detectors = FeedbackStore(store).precision()
    if as_json:
        echo_json({"detectors": [each.to_dict() for each in detectors]})
        return
    if not detectors:
        echo("No label bears on a detector yet. Confirm or correct a failed run on its page.")
        return
    rows = []
    for each in detectors:
        low, high = each.share.interval
        figures = f"{each.right:,}", f"{each.wrong:,}", percent(each.precision), f"{low:.0%}-{high:.0%}"
        rows.append([safe(each.detector), *figures])
    echo("\n".join(table(("Detector", "Right", "Wrong", "Precision", "95% interval"), rows, right=(1, 2, 3, 4))))
