"""`faultside doctor`: what a service's traces can and cannot show."""

from pathlib import Path

import click
from click.core import ParameterSource
from pydantic import ValidationError

from faultside_classifier._doctor.diagnosis import Diagnosis, Doctor
from faultside_classifier._doctor.stored import diagnose
from faultside_console._doctor_text import render_diagnosis
from faultside_console._inputs import Refusal, TraceFiles, files_argument, open_classifier, settings_option
from faultside_console._store_options import open_chosen, refuse_store_options, store_options
from faultside_console._terminal import echo, echo_json


@click.command("doctor", short_help="Say what traces can and cannot show, and what to instrument next.")
@files_argument(required=False)
@click.option("--url", metavar="URL", help="Examine the latest runs on this faultside server.")
@click.option("--service", metavar="NAME", help="Examine only this service.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@store_options
@settings_option
def command(
    files: tuple[str, ...],
    url: str | None,
    service: str | None,
    as_json: bool,
    data: Path,
    database: str | None,
    settings: str | None,
) -> None:
    """Say what traces can and cannot show, and what to instrument next.

    For each service: the failure modes that its traces can show, the one change that would unlock most, and whether
    it is executable, inspectable, stateful and governed.

    Reads trace files if any are given, else the server's store. With --url it asks a server, whose own settings apply,
    with the token in FAULTSIDE_READ_TOKEN.
    """
    if files and url:
        raise click.UsageError("give trace files or --url, not both")
    if files or url:
        refuse_store_options("--url" if url else "trace files")
    if url and click.get_current_context().get_parameter_source("settings") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--settings does not go with --url: the server's own settings apply")
    traces = TraceFiles(files)
    if url:
        diagnosis = _ask(url, service)
    elif files:
        diagnosis = _examine(traces, service, settings)
    else:
        with open_chosen(data, database, or_files=True) as store:
            diagnosis = diagnose(store, open_classifier(settings), service)
    if as_json:
        echo_json(diagnosis.to_dict())
    elif diagnosis.services:
        echo("\n".join(render_diagnosis(diagnosis)).rstrip())
    traces.finish()
    if not diagnosis.services:
        of_service = f" of the service {service!r}" if service else ""
        lack = "the files hold no runs" if files else "the server has no closed runs"
        raise Refusal(f"{lack}{of_service} to examine")


def _examine(traces: TraceFiles, service: str | None, settings: str | None) -> Diagnosis:
    classifier = open_classifier(settings)
    doctor = Doctor(classifier.detectors, classifier.settings)
    for run, verdict in traces.verdicts(classifier, lambda run: service in (None, run.service)):
        doctor.add(run, verdict)
    return doctor.diagnosis()


def _ask(url: str, service: str | None) -> Diagnosis:
    # Imported here so that examining files does not load the web stack.
    import httpx

    from faultside_console._access import READ_TOKEN_VARIABLE
    from faultside_console._remote import Remote, cause_of

    server = Remote(url, READ_TOKEN_VARIABLE)
    shown, token = server.name, server.token
    try:
        with server.client() as http:
            response = http.get("/api/doctor", params={"service": service} if service else None)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise Refusal(f"cannot reach {shown}: {cause_of(error)}") from None
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise Refusal(f"{shown} {'refused the token in' if token else 'needs its read token in'} {READ_TOKEN_VARIABLE}")
    if not response.is_success:
        said = response.headers.get("location") or response.text[:200]
        raise Refusal(f"{shown} answered {response.status_code} ({said}); is it the address of faultside's pages?")
    try:
        return Diagnosis.from_json(response.content)
    except ValidationError:
        raise Refusal(f"{shown} did not answer with a report; is it a faultside server of this version?") from None
