"""The pages of flaws, their JSON twins, and the routes that change a flaw's status."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, cast, get_args

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import BaseModel, ConfigDict, Field

from faultside_classifier._oncall.requests import StatusRequest
from faultside_classifier._repair.flaws import phrases
from faultside_classifier._repair.flaws.brief import Brief, to_markdown
from faultside_classifier._repair.flaws.records import EXAMPLES, Flaw
from faultside_classifier._repair.flaws.status import Change, Status
from faultside_classifier._store import Session, Store, browse, statuses
from faultside_classifier._store import flaws as stored
from faultside_classifier._store.statuses import StatusConflict, StatusError, UnknownFlaw
from faultside_console._web import views
from faultside_console._web.bodies import BoundedRoute
from faultside_console._web.query import PageError, Scope
from faultside_console._web.routing import (
    BAD_FILTER,
    NOT_FOUND,
    Form,
    InScope,
    api_router,
    filters,
    linker,
    page,
    page_router,
)

MOST_FLAWS = 100


class FlawsQuery(Scope):
    status: str = Field("", description="`open`, `muted` or `resolved`.")


class UndoRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    change: int | None = Field(None, description="The id of the latest change. If another has come since, it is 409.")


@dataclass(slots=True, frozen=True, kw_only=True)
class FlawList:
    flaws: list[Flaw]
    more: bool
    """Less harmful flaws were left out."""
    unexplained: int
    """Failed runs with no known cause."""
    other_mutes: list[Change]
    """Those in force for flaws that are not listed."""
    warnings: list[str]


def flaw_list(session: Session, query: FlawsQuery, now: float) -> FlawList:
    if query.status not in ("", *get_args(Status)):
        raise PageError(400, f"status={query.status!r} is not one of {', '.join(get_args(Status))}.")
    chosen = query.filter(now)
    flaws = stored.find_flaws(session, chosen, status=cast(Status, query.status) or None, limit=MOST_FLAWS + 1)
    shown = {change for flaw in flaws[:MOST_FLAWS] for change in flaw.standing}
    mutes = statuses.load_statuses(session, now).mutes() if query.status in ("", "muted") else []
    return FlawList(
        flaws=flaws[:MOST_FLAWS],
        more=len(flaws) > MOST_FLAWS,
        unexplained=browse.count_runs(session, replace(chosen, mode=browse.UNKNOWN)),
        other_mutes=[
            m for m in mutes if m not in shown and (not chosen.service or m.service in (None, chosen.service))
        ],
        warnings=query.warnings,
    )


def flaw_brief(store: Store, session: Session, flaw_id: str, chosen: browse.Filter) -> Brief:
    brief = stored.flaw_brief(store, session, flaw_id, chosen)
    if brief is None and browse.count_runs(session, browse.Filter(flaw=flaw_id)):
        raise PageError(404, f"No run within these filters has the flaw {flaw_id}. Leave them out to see its runs.")
    if brief is None:
        raise PageError(404, f"No run has the flaw {flaw_id}. Its runs may have expired, or been labelled otherwise.")
    return brief


def page_routes(store: Store) -> APIRouter:
    pages = page_router()

    @pages.get("/flaws")
    def flaws(request: Request, query: Annotated[FlawsQuery, Query()]) -> Response:
        with store.read() as session:
            view = flaw_list(session, query, time.time())
            return page(request, "flaws.html", view=view, phrases=phrases, **filters(session, query))

    @pages.get("/flaws/{flaw_id}")
    def flaw(request: Request, flaw_id: str, scope: InScope) -> Response:
        with store.read() as session:
            chosen = scope.filter(time.time())
            brief = flaw_brief(store, session, flaw_id, chosen)
            latest = browse.list_runs(session, replace(chosen, flaw=flaw_id), EXAMPLES)
            run = views.run_detail(session, brief.flaw.examples[0])
        return page(
            request,
            "flaw.html",
            brief=brief,
            markdown=to_markdown(brief),
            undoable=statuses.last_made(brief.changes),
            phrases=phrases,
            run=run,
            latest=[views.run_row(each.verdict, each.arrived_at) for each in latest],
            chosen=scope.model_dump(include=set(Scope.model_fields)),
            warnings=scope.warnings,
            prefix="",
        )

    @pages.post("/flaws/{flaw_id}/status")
    def change_status(request: Request, flaw_id: str, scope: InScope, form: Form) -> Response:
        with _changing(store) as session:
            if undone := form.get("undo"):
                statuses.undo(session, flaw_id, int(undone[:18]) if undone.isdecimal() else -1, time.time())
            else:
                statuses.set_status(session, StatusRequest.of(**form).change(flaw_id, time.time()))
            has_page = browse.count_runs(session, replace(scope.filter(time.time()), flaw=flaw_id))
        kept = scope.model_dump(include=set(Scope.model_fields))
        return RedirectResponse(linker(request)("flaws", *[flaw_id] if has_page else [], **kept), 303)

    return pages


def api_routes(store: Store) -> APIRouter:
    api = api_router()
    api.route_class = BoundedRoute
    refusals = NOT_FOUND | {409: {"description": "The settings file mutes the flaw, or its status has changed."}}

    @api.get("/flaws", responses=BAD_FILTER)
    def flaws(query: Annotated[FlawsQuery, Query()]) -> FlawList:
        """Recurring root causes: open ones first, and then the most harmful."""
        with store.read() as session:
            return flaw_list(session, query, time.time())

    @api.get("/flaws/{flaw_id}", responses=BAD_FILTER | NOT_FOUND)
    def flaw(flaw_id: str, scope: InScope) -> Brief:
        """One flaw, the history of its status, and how to repair it."""
        with store.read() as session:
            return flaw_brief(store, session, flaw_id, scope.filter(time.time()))

    @api.get("/flaws/{flaw_id}/brief", responses=BAD_FILTER | NOT_FOUND, response_class=PlainTextResponse)
    def brief(flaw_id: str, scope: InScope) -> str:
        """The repair brief in Markdown."""
        return to_markdown(flaw(flaw_id, scope))

    @api.post("/flaws/{flaw_id}/status", responses=refusals)
    def set_status(flaw_id: str, asked: StatusRequest) -> Change:
        """Open, mute or resolve a flaw. Returns the new entry in its history."""
        with _changing(store) as session:
            return statuses.set_status(session, asked.change(flaw_id, time.time()))

    @api.post("/flaws/{flaw_id}/undo", responses=refusals)
    def undo(flaw_id: str, asked: UndoRequest | None = None) -> Change:
        """Take back the latest change of status, and return it."""
        with _changing(store) as session:
            return statuses.undo(session, flaw_id, asked.change if asked else None, time.time())

    return api


@contextmanager
def _changing(store: Store) -> Iterator[Session]:
    try:
        with store.write() as session:
            yield session
    except StatusError as error:
        status = 404 if isinstance(error, UnknownFlaw) else 409 if isinstance(error, StatusConflict) else 422
        raise PageError(status, f"The status was not changed: {error}.") from None
