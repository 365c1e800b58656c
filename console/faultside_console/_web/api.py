"""The JSON twin of each page."""

import json
import time
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import PlainTextResponse

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._metrics.runbook import RUNBOOK, Entry
from faultside_classifier._repair.flaws.brief import Brief, to_markdown
from faultside_classifier._store import Store
from faultside_console._web import views
from faultside_console._web.detail import RunDetail
from faultside_console._web.query import RunsQuery, Scope
from faultside_console._web.render import HEADERS

InScope = Annotated[Scope, Query()]
_BAD_FILTER: dict[int | str, dict[str, Any]] = {400: {"description": "A filter could not be read."}}
_NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"description": "Not stored, or no longer."}}


def _add_headers(response: Response) -> None:
    response.headers.update(HEADERS)


def router(store: Store) -> APIRouter:
    api = APIRouter(prefix="/api", dependencies=[Depends(_add_headers)])

    @api.get("/overview", responses=_BAD_FILTER)
    def overview(scope: InScope) -> views.Overview:
        """Runs by fault side over time, the KPIs and the top flaws. `since` is 24h unless it is given."""
        scope.since = scope.since or views.OVERVIEW_PERIOD
        with store.read() as session:
            return views.overview(session, scope, time.time())

    @api.get("/runs", responses=_BAD_FILTER)
    def runs(query: Annotated[RunsQuery, Query()]) -> views.RunList:
        """One page of the runs that match, by the best that is known of each."""
        with store.read() as session:
            return views.run_list(session, query, time.time())

    @api.get("/runs/{run_id}", responses=_NOT_FOUND, response_model=Verdict)
    def verdict(run_id: str) -> Response:
        """The verdict, as `faultside classify --json` prints it."""
        with store.read() as session:
            return Response(views.verdict_of(session, run_id).to_json(), media_type="application/json", headers=HEADERS)

    @api.get("/runs/{run_id}/detail", responses=_NOT_FOUND, response_model=RunDetail)
    def run_detail(run_id: str) -> Response:
        """The verdict with its sentence, diffs, graph and timeline."""
        with store.read() as session:
            detail = views.run_detail(session, run_id)
        # Spans can hold half of a character, which pydantic refuses to write and an ASCII escape can carry.
        return Response(json.dumps(asdict(detail)), media_type="application/json", headers=HEADERS)

    @api.get("/flaws", responses=_BAD_FILTER)
    def flaws(scope: InScope) -> views.FlawList:
        """Recurring root causes, most harmful first."""
        with store.read() as session:
            return views.flaw_list(session, scope, time.time())

    @api.get("/flaws/{flaw_id}", responses=_BAD_FILTER | _NOT_FOUND)
    def flaw(flaw_id: str, scope: InScope) -> Brief:
        """One flaw and how to repair it."""
        with store.read() as session:
            return views.flaw_brief(store, session, flaw_id, scope.filter(time.time()))

    @api.get("/flaws/{flaw_id}/brief", responses=_BAD_FILTER | _NOT_FOUND, response_class=PlainTextResponse)
    def brief(flaw_id: str, scope: InScope) -> str:
        """The repair brief in Markdown."""
        return to_markdown(flaw(flaw_id, scope))

    @api.get("/taxonomy", responses=_BAD_FILTER)
    def taxonomy(scope: InScope) -> views.Taxonomy:
        """Every failure mode, with the number of runs that show it."""
        with store.read() as session:
            return views.taxonomy(session, scope, time.time())

    @api.get("/runbook")
    def runbook() -> list[Entry]:
        """What to do about each alert."""
        return list(RUNBOOK)

    return api
