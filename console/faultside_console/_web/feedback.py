"""The routes by which outcomes and labels come in, and go out again."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator

from faultside_classifier._feedback.joining import FeedbackError, Report
from faultside_classifier._feedback.labels_file import LabelsError, parse_labels
from faultside_classifier._feedback.rows import csv_lines, entries_of, json_lines
from faultside_classifier._store.feedback import (
    MAX_NAME,
    MAX_NOTE,
    FeedbackStore,
    LabelChanged,
    UnknownRun,
    normal_run_id,
)
from faultside_collector._otlp import OtlpError
from faultside_collector._receivers.inflate import ENCODINGS, inflate
from faultside_console._web.bodies import MAX_FILE_BYTES, BoundedRoute, too_large

_LINES_A_CHUNK = 500
_SEEN = "The `label.token` that was read with the run. If the label has changed since, the answer is 409."


class _Said(BaseModel):
    # A misspelt key must not pass for an absent one, nor "false" for true.
    model_config = ConfigDict(extra="forbid", strict=True)

    by: str | None = Field(None, max_length=MAX_NAME, description="Who says so.")
    note: str = Field("", max_length=MAX_NOTE)


class OutcomeReport(_Said):
    success: bool
    score: float | None = Field(None, allow_inf_nan=False)


class LabelChange(_Said):
    """Either `confirm`, or `failed` with as much of the cause as is known."""

    confirm: bool = False
    seen: str | None = Field(None, max_length=MAX_NAME, description=f"With `confirm`. {_SEEN}")
    failed: bool | None = None
    mode: str | None = Field(None, max_length=MAX_NAME)
    fault_side: str | None = Field(None, max_length=MAX_NAME)
    span_id: str | None = Field(None, pattern="^[0-9a-fA-F]{16}$")

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.confirm and (self.failed is not None or self.mode or self.fault_side or self.span_id):
            raise ValueError("confirm takes the label as it is; to change it, leave confirm out")
        if self.seen and not self.confirm:
            raise ValueError("seen goes with confirm")
        if not self.confirm and self.failed is None:
            raise ValueError("give either confirm: true, or failed: true or false")
        return self


class Receipt(BaseModel):
    runs: int
    waiting: int = Field(description="Those that have not closed, or not arrived. Their outcomes are kept for them.")


def router(feedback: FeedbackStore) -> APIRouter:
    routes = APIRouter(tags=["feedback"], route_class=BoundedRoute)
    _add_reporting(routes, feedback)
    _add_labelling(routes, feedback)
    return routes


def _add_reporting(routes: APIRouter, feedback: FeedbackStore) -> None:
    @routes.post("/api/runs/{run_id:path}/outcome", responses={202: {"model": Receipt}})
    def report_outcome(run_id: str, outcome: OutcomeReport, response: Response) -> Receipt:
        """Report how a run really ended. The status is 202 if the run has not closed yet, or not arrived."""
        with _explained():
            closed = feedback.record([(run_id, Report(run_id=run_id, source="api", **outcome.model_dump()))])
        response.status_code = 200 if closed else 202
        return Receipt(runs=1, waiting=1 - closed)

    @routes.post("/api/outcomes")
    async def import_outcomes(
        request: Request, by: Annotated[str | None, Query(max_length=MAX_NAME)] = None
    ) -> Receipt:
        """Report many outcomes. The body is a labels file, JSON Lines or CSV. If any row is bad, none is taken."""

        def take(body: bytes) -> Receipt:
            with _explained():
                labels = parse_labels(_inflated(request, body, MAX_FILE_BYTES))
                return Receipt(runs=len(labels), waiting=len(labels) - feedback.record(entries_of(labels, by)))

        return await run_in_threadpool(take, await request.body())


def _add_labelling(routes: APIRouter, feedback: FeedbackStore) -> None:
    @routes.post("/api/runs/{run_id:path}/label")
    def label_run(run_id: str, change: LabelChange) -> dict[str, Any]:
        """Confirm or correct a closed run's label. Returns the verdict, with the label beside it."""
        with _explained():
            if change.confirm:
                return feedback.confirm(run_id, by=change.by, note=change.note, seen=change.seen).to_dict()
            return feedback.correct(run_id, **change.model_dump(exclude={"confirm", "seen"})).to_dict()

    @routes.delete("/api/runs/{run_id:path}/label")
    def undo_label(run_id: str, seen: Annotated[str | None, Query(description=_SEEN)] = None) -> dict[str, Any]:
        """Take back the label that stands. Returns the verdict, with the label before it if there was one."""
        with _explained():
            return feedback.undo(run_id, seen=seen).to_dict()

    @routes.get("/api/runs/{run_id:path}/history")
    def run_history(run_id: str) -> dict[str, Any]:
        """Every outcome, label and judgement of a run, oldest first."""
        with _explained():
            return {"run_id": normal_run_id(run_id), "history": [each.to_dict() for each in feedback.history(run_id)]}

    @routes.get("/api/labels", response_class=StreamingResponse)
    def export_labels(form: Annotated[Literal["jsonl", "csv"], Query(alias="format")] = "jsonl") -> StreamingResponse:
        """People's labels and reported outcomes, as a labels file."""
        lines, media_type = (csv_lines, "text/csv") if form == "csv" else (json_lines, "application/x-ndjson")
        headers = {"Content-Disposition": f'attachment; filename="labels.{form}"'}
        return StreamingResponse(_chunks(lines(feedback.reviewed())), media_type=media_type, headers=headers)

    @routes.get("/api/detectors")
    def detector_precision() -> dict[str, Any]:
        """Each detector's precision, on the runs that people have labelled."""
        return {"detectors": [each.to_dict() for each in feedback.precision()]}


def _inflated(request: Request, body: bytes, limit: int) -> bytes:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", *ENCODINGS):
        raise HTTPException(415, "Content-Encoding must be gzip or deflate, or be left out")
    whole = bytearray()
    with _explained():
        for piece in inflate(body, encoding) if encoding in ENCODINGS else (body,):
            whole += piece
            if len(whole) > limit:
                raise too_large(limit)
    return bytes(whole)


def _chunks(lines: Iterable[str]) -> Iterator[bytes]:
    remaining = iter(lines)
    while chunk := "".join(islice(remaining, _LINES_A_CHUNK)):
        yield chunk.encode(errors="replace")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnknownRun as error:
        raise HTTPException(404, str(error)) from None
    except LabelChanged as error:
        raise HTTPException(409, str(error)) from None
    except OtlpError as error:
        raise HTTPException(400, str(error)) from None
    except (FeedbackError, LabelsError) as error:
        raise HTTPException(422, str(error).encode(errors="replace").decode()) from None
