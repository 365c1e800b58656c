"""The pages of flaws, and their JSON twins."""

import time
from dataclasses import dataclass, replace

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from faultside_classifier._repair.flaws.brief import Brief, to_markdown
from faultside_classifier._repair.flaws.records import Flaw
from faultside_classifier._store import Session, Store, browse
from faultside_classifier._store import flaws as stored
from faultside_console._web import views
from faultside_console._web.query import PageError, Scope
from faultside_console._web.routing import BAD_FILTER, NOT_FOUND, InScope, api_router, filters, page, page_router

MOST_FLAWS = 100


@dataclass(slots=True, frozen=True, kw_only=True)
class FlawList:
    flaws: list[Flaw]
    more: bool
    """Less harmful flaws were left out."""
    unexplained: int
    """Failed runs with no known cause."""


def flaw_list(session: Session, scope: Scope, now: float) -> FlawList:
    chosen = scope.filter(now)
    flaws = stored.find_flaws(session, chosen, limit=MOST_FLAWS + 1)
    unexplained = browse.count_runs(session, replace(chosen, mode=browse.UNKNOWN))
    return FlawList(flaws=flaws[:MOST_FLAWS], more=len(flaws) > MOST_FLAWS, unexplained=unexplained)


def flaw_brief(store: Store, session: Session, flaw_id: str, chosen: browse.Filter) -> Brief:
    brief = stored.flaw_brief(store, session, flaw_id, chosen)
    if brief is None:
        raise PageError(404, f"No run has the flaw {flaw_id}. Its runs may have expired, or been labelled otherwise.")
    return brief


def page_routes(store: Store) -> APIRouter:
    pages = page_router()

    @pages.get("/flaws")
    def flaws(request: Request, scope: InScope) -> Response:
        with store.read() as session:
            view = flaw_list(session, scope, time.time())
            return page(request, "flaws.html", view=view, **filters(session, scope))

    @pages.get("/flaws/{flaw_id}")
    def flaw(request: Request, flaw_id: str, scope: InScope) -> Response:
        with store.read() as session:
            brief = flaw_brief(store, session, flaw_id, scope.filter(time.time()))
            latest = views.run_detail(session, brief.flaw.examples[0])
        return page(request, "flaw.html", brief=brief, run=latest, chosen=scope.model_dump(), prefix="")

    return pages


def api_routes(store: Store) -> APIRouter:
    api = api_router()

    @api.get("/flaws", responses=BAD_FILTER)
    def flaws(scope: InScope) -> FlawList:
        """Recurring root causes, most harmful first."""
        with store.read() as session:
            return flaw_list(session, scope, time.time())

    @api.get("/flaws/{flaw_id}", responses=BAD_FILTER | NOT_FOUND)
    def flaw(flaw_id: str, scope: InScope) -> Brief:
        """One flaw and how to repair it."""
        with store.read() as session:
            return flaw_brief(store, session, flaw_id, scope.filter(time.time()))

    @api.get("/flaws/{flaw_id}/brief", responses=BAD_FILTER | NOT_FOUND, response_class=PlainTextResponse)
    def brief(flaw_id: str, scope: InScope) -> str:
        """The repair brief in Markdown."""
        return to_markdown(flaw(flaw_id, scope))

    return api
