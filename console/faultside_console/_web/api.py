"""The JSON twin of each page."""

import json
import time
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Response

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._metrics.runbook import RUNBOOK, Entry
from faultside_classifier._store import Store
from faultside_console._web import views
from faultside_console._web.conversation import Conversation, conversation
from faultside_console._web.detail import RunDetail
from faultside_console._web.query import ConversationQuery, RunsQuery
from faultside_console._web.render import HEADERS
from faultside_console._web.routing import BAD_FILTER, NOT_FOUND, InScope, api_router


def router(store: Store) -> APIRouter:
    api = api_router()

    @api.get("/overview", responses=BAD_FILTER)
    def overview(scope: InScope) -> views.Overview:
        """Runs by fault side over time, the KPIs and the top flaws. `since` is 24h unless it is given."""
        scope.since = scope.since or views.OVERVIEW_PERIOD
        with store.read() as session:
            return views.overview(session, scope, time.time())

    @api.get("/runs", responses=BAD_FILTER)
    def runs(query: Annotated[RunsQuery, Query()]) -> views.RunList:
        """One page of the runs that match, by the best that is known of each."""
        with store.read() as session:
            return views.run_list(session, query, time.time())

    @api.get("/runs/{run_id}", responses=NOT_FOUND, response_model=Verdict)
    def verdict(run_id: str) -> Response:
        """The verdict, as `faultside classify --json` prints it."""
        with store.read() as session:
            found = views.verdict_of(session, run_id)
        return Response(found.to_json(), media_type="application/json", headers=HEADERS)

    @api.get("/runs/{run_id}/detail", responses=NOT_FOUND, response_model=RunDetail)
    def run_detail(run_id: str) -> Response:
        """The verdict with its sentence, diffs, graph and timeline."""
        with store.read() as session:
            return _with_span_text(views.run_detail(session, run_id))

    @api.get("/conversations/{conversation_id:path}", responses=BAD_FILTER | NOT_FOUND, response_model=Conversation)
    def turns(conversation_id: str, query: Annotated[ConversationQuery, Query()]) -> Response:
        """A conversation's turns, oldest first, each with its verdict."""
        with store.read() as session:
            return _with_span_text(conversation(session, conversation_id, query))

    @api.get("/taxonomy", responses=BAD_FILTER)
    def taxonomy(scope: InScope) -> views.Taxonomy:
        """Every failure mode, with the number of runs that show it."""
        with store.read() as session:
            return views.taxonomy(session, scope, time.time())

    @api.get("/runbook")
    def runbook() -> list[Entry]:
        """What to do about each alert."""
        return list(RUNBOOK)

    return api


def _with_span_text(view: RunDetail | Conversation) -> Response:
    """Spans can hold half of a character, which pydantic refuses to write and an ASCII escape can carry."""
    return Response(json.dumps(asdict(view)), media_type="application/json", headers=HEADERS)
