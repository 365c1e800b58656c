"""The pages. They work without scripts; the one script only keeps them fresh and shows local times."""

import time
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from faultside_classifier._feedback.joining import FeedbackError
from faultside_classifier._metrics.runbook import RUNBOOK
from faultside_classifier._store import Store
from faultside_classifier._store.feedback import FeedbackStore, LabelChanged, UnknownRun, histories
from faultside_console._web import views
from faultside_console._web.conversation import conversation, lines
from faultside_console._web.query import ConversationQuery, PageError, RunsQuery
from faultside_console._web.render import ASSETS, HEADERS, asset
from faultside_console._web.routing import Form, InScope, filters, linker, page, page_router, root_of

_STALE = "Nothing was saved, because this run's label changed after you opened the page. This is what it says now."


def router(store: Store, feedback: FeedbackStore) -> APIRouter:
    pages = page_router()

    @pages.get("/")
    def overview(request: Request, scope: InScope) -> Response:
        scope.since = scope.since or views.OVERVIEW_PERIOD
        with store.read() as session:
            view = views.overview(session, scope, time.time())
            return page(request, "overview.html", view=view, **filters(session, scope))

    @pages.get("/runs")
    def runs(request: Request, query: Annotated[RunsQuery, Query()]) -> Response:
        with store.read() as session:
            view = views.run_list(session, query, time.time())
            return page(request, "runs.html", view=view, **filters(session, query))

    @pages.get("/runs/{run_id}")
    def run(request: Request, run_id: str) -> Response:
        with store.read() as session:
            whole_id = views.verdict_of(session, run_id).run_id
            if whole_id != run_id:
                return RedirectResponse(linker(request)("runs", whole_id), 303)
            detail = views.run_detail(session, run_id)
            past = [each.to_dict() for each in histories(session, [run_id]).get(run_id, [])]
        warnings = [_STALE] if "stale" in request.query_params else []
        return page(request, "run.html", run=detail, history=past, prefix="", warnings=warnings)

    @pages.post("/runs/{run_id}/label")
    def label(request: Request, run_id: str, form: Form) -> Response:
        link = partial(linker(request), "runs", run_id)
        try:
            _apply_label(feedback, run_id, form)
        except LabelChanged:
            return RedirectResponse(link(stale=1), 303)
        return RedirectResponse(f"{link()}#label", 303)

    @pages.get("/conversations/{conversation_id:path}")
    def turns(request: Request, conversation_id: str, query: Annotated[ConversationQuery, Query()]) -> Response:
        with store.read() as session:
            view = conversation(session, conversation_id, query)
        drawn = {"view": view, "lines": lines(view.turns), "asked": query.model_dump(), "warnings": view.warnings}
        return page(request, "conversation.html", **drawn)

    @pages.get("/taxonomy")
    def taxonomy(request: Request, scope: InScope) -> Response:
        with store.read() as session:
            view = views.taxonomy(session, scope, time.time())
            return page(request, "taxonomy.html", view=view, **filters(session, scope))

    @pages.get("/runbook")
    def runbook(request: Request) -> Response:
        return page(request, "runbook.html", entries=RUNBOOK)

    @pages.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in ASSETS:
            raise PageError(404, f"There is no file {name}.")
        headers = HEADERS | {"Cache-Control": "private, max-age=31536000, immutable"}
        return Response(asset(name), media_type=ASSETS[name], headers=headers)

    return pages


def show_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, PageError)
    if request.url.path.removeprefix(root_of(request)).startswith("/api/"):
        return JSONResponse({"detail": str(error)}, error.status, HEADERS)
    response = page(request, "error.html", status=error.status, message=str(error))
    response.status_code = error.status
    return response


async def show_not_found(request: Request, error: Exception) -> Response:
    """A page for a browser, and the usual JSON for anything else."""
    assert isinstance(error, HTTPException)
    if "text/html" in request.headers.get("accept", "") and "/api/" not in request.url.path:
        return show_error(request, PageError(404, "There is no page at this address."))
    return await http_exception_handler(request, error)


def _apply_label(feedback: FeedbackStore, run_id: str, form: dict[str, str]) -> None:
    """The form's `label` is `confirm`, `undo`, `ok`, or a fault side with an optional `:mode`."""
    side, _, mode = form.get("label", "").partition(":")
    by, note = form.get("by", "").strip() or None, form.get("note", "").strip()
    try:
        if side == "confirm":
            feedback.confirm(run_id, by=by, note=note, seen=form.get("seen"))
        elif side == "undo":
            feedback.undo(run_id, seen=form.get("seen"))
        elif side == "ok":
            feedback.correct(run_id, failed=False, by=by, note=note)
        elif side:
            feedback.correct(run_id, failed=True, fault_side=side, mode=mode or None, by=by, note=note)
        else:
            raise FeedbackError("choose what happened")
    except LabelChanged:
        raise
    except FeedbackError as error:
        raise PageError(404 if isinstance(error, UnknownRun) else 400, f"The label was not saved: {error}.") from None
