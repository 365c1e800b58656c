"""The pages. They work without scripts; the one script only keeps them fresh and shows local times."""

import time
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from faultside_classifier._feedback.joining import FeedbackError
from faultside_classifier._metrics.runbook import RUNBOOK
from faultside_classifier._store import Session, Store, browse
from faultside_classifier._store.feedback import FeedbackStore, UnknownRun, histories
from faultside_console._web import views
from faultside_console._web.api import InScope
from faultside_console._web.query import PageError, RunsQuery, Scope
from faultside_console._web.render import ASSETS, HEADERS, asset, render

_LARGEST_FORM = 64 * 1024


def router(store: Store, feedback: FeedbackStore) -> APIRouter:
    pages = APIRouter(include_in_schema=False)

    @pages.get("/")
    def overview(request: Request, scope: InScope) -> Response:
        scope.since = scope.since or views.OVERVIEW_PERIOD
        with store.read() as session:
            view = views.overview(session, scope, time.time())
            return _page(request, "overview.html", view=view, **_filters(session, scope))

    @pages.get("/runs")
    def runs(request: Request, query: Annotated[RunsQuery, Query()]) -> Response:
        with store.read() as session:
            view = views.run_list(session, query, time.time())
            return _page(request, "runs.html", view=view, **_filters(session, query))

    @pages.get("/runs/{run_id}")
    def run(request: Request, run_id: str) -> Response:
        with store.read() as session:
            detail = views.run_detail(session, run_id)
            past = histories(session, [detail.verdict.run_id]).get(detail.verdict.run_id, [])
        return _page(request, "run.html", run=detail, history=[each.to_dict() for each in past], prefix="")

    @pages.post("/runs/{run_id}/label")
    def label(request: Request, run_id: str, form: Annotated[dict[str, str], Depends(_form)]) -> Response:
        _apply_label(feedback, run_id, form)
        return RedirectResponse(_linker(request)("runs", run_id) + "#label", 303)

    @pages.get("/flaws")
    def flaws(request: Request, scope: InScope) -> Response:
        with store.read() as session:
            view = views.flaw_list(session, scope, time.time())
            return _page(request, "flaws.html", view=view, **_filters(session, scope))

    @pages.get("/flaws/{flaw_id}")
    def flaw(request: Request, flaw_id: str, scope: InScope) -> Response:
        with store.read() as session:
            brief = views.flaw_brief(store, session, flaw_id, scope.filter(time.time()))
            latest = views.run_detail(session, brief.flaw.examples[0])
        return _page(request, "flaw.html", brief=brief, run=latest, chosen=scope.model_dump(), prefix="")

    @pages.get("/taxonomy")
    def taxonomy(request: Request, scope: InScope) -> Response:
        with store.read() as session:
            view = views.taxonomy(session, scope, time.time())
            return _page(request, "taxonomy.html", view=view, **_filters(session, scope))

    @pages.get("/runbook")
    def runbook(request: Request) -> Response:
        return _page(request, "runbook.html", entries=RUNBOOK)

    @pages.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in ASSETS:
            raise PageError(404, f"There is no file {name}.")
        headers = HEADERS | {"Cache-Control": "private, max-age=31536000, immutable"}
        return Response(asset(name), media_type=ASSETS[name], headers=headers)

    return pages


def show_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, PageError)
    if request.url.path.removeprefix(_root(request)).startswith("/api/"):
        return JSONResponse({"detail": str(error)}, error.status, HEADERS)
    response = _page(request, "error.html", status=error.status, message=str(error))
    response.status_code = error.status
    return response


async def show_not_found(request: Request, error: Exception) -> Response:
    """A page for a browser, and the usual JSON for anything else."""
    assert isinstance(error, HTTPException)
    if "text/html" in request.headers.get("accept", "") and "/api/" not in request.url.path:
        return show_error(request, PageError(404, "There is no page at this address."))
    return await http_exception_handler(request, error)


def _page(request: Request, template: str, **context: Any) -> Response:
    link = _linker(request)
    path = request.url.path.removeprefix(_root(request)).strip("/")
    html = render(
        template,
        link=link,
        root=_root(request),
        section=path.partition("/")[0],
        origin=str(request.base_url).rstrip("/"),
        **context,
    )
    return HTMLResponse(html, headers=HEADERS)


def _root(request: Request) -> str:
    """The prefix under which a proxy serves us, if any."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def _linker(request: Request) -> Callable[..., str]:
    def link(*segments: str, **params: object) -> str:
        path = "/".join(quote(segment, safe="", errors="replace") for segment in segments)
        query = urlencode({name: value for name, value in params.items() if value}, errors="replace")
        return f"{_root(request)}/{path}{'?' if query else ''}{query}"

    return link


def _filters(session: Session, scope: Scope) -> dict[str, Any]:
    """What the filter form holds, and what it offers."""
    releases = browse.releases(session)
    versions = {version for service, version in releases if version and scope.service in ("", service)}
    return {
        "chosen": scope.model_dump(exclude={"after", "before"}),
        "services": list(dict.fromkeys(service for service, _ in releases)),
        "versions": sorted(versions),
    }


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise PageError(413, "The note is too long.")
    return dict(parse_qsl(body.decode(errors="replace")))


def _apply_label(feedback: FeedbackStore, run_id: str, form: dict[str, str]) -> None:
    """The form's `label` is `confirm`, `ok`, or a fault side with an optional `:mode`."""
    side, _, mode = form.get("label", "").partition(":")
    by, note = form.get("by", "").strip() or None, form.get("note", "").strip()
    try:
        if side == "confirm":
            feedback.confirm(run_id, by=by, note=note)
        elif side == "ok":
            feedback.correct(run_id, failed=False, by=by, note=note)
        elif side:
            feedback.correct(run_id, failed=True, fault_side=side, mode=mode or None, by=by, note=note)
        else:
            raise FeedbackError("choose what happened")
    except FeedbackError as error:
        raise PageError(404 if isinstance(error, UnknownRun) else 400, f"The label was not saved: {error}.") from None
