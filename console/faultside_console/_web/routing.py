"""What the routes of all pages share: links, forms, filters and headers."""

from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse

from faultside_classifier._store import Session, browse
from faultside_console._web.query import PageError, Scope
from faultside_console._web.render import HEADERS, render

_LARGEST_FORM = 64 * 1024
InScope = Annotated[Scope, Query()]
BAD_FILTER: dict[int | str, dict[str, Any]] = {400: {"description": "A filter could not be read."}}
NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"description": "Not stored, or no longer."}}


def _add_headers(response: Response) -> None:
    response.headers.update(HEADERS)


def api_router() -> APIRouter:
    return APIRouter(prefix="/api", dependencies=[Depends(_add_headers)])


def page_router() -> APIRouter:
    return APIRouter(include_in_schema=False)


def page(request: Request, template: str, **context: Any) -> Response:
    link = linker(request)
    path = request.url.path.removeprefix(root_of(request)).strip("/")
    html = render(
        template,
        link=link,
        root=root_of(request),
        section=path.partition("/")[0],
        # A proxy may give us its own name for us as the Host, which is of no use to an agent.
        origin=request.app.state.public_url or str(request.base_url).rstrip("/"),
        # The filters that all lists share go along from one to the next.
        carried={name: request.query_params.get(name, "") for name in Scope.model_fields},
        **{"warnings": []} | context,
    )
    return HTMLResponse(html, headers=HEADERS)


def root_of(request: Request) -> str:
    """The prefix under which a proxy serves us, if any."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def linker(request: Request) -> Callable[..., str]:
    def link(*segments: str, **params: object) -> str:
        path = "/".join(quote(segment, safe="", errors="replace") for segment in segments)
        query = urlencode({name: value for name, value in params.items() if value}, errors="replace")
        return f"{root_of(request)}/{path}{'?' if query else ''}{query}"

    return link


def filters(session: Session, scope: Scope) -> dict[str, Any]:
    """What the filter form holds, and what it offers."""
    releases = browse.releases(session)
    versions = {version for service, version in releases if version and scope.service in ("", service)}
    return {
        "chosen": scope.model_dump(exclude={"after", "before"}),
        "services": list(dict.fromkeys(service for service, _ in releases)),
        "versions": sorted(versions),
        "warnings": scope.warnings,
    }


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise PageError(413, "The note is too long.")
    return dict(parse_qsl(body.decode(errors="replace")))


Form = Annotated[dict[str, str], Depends(_form)]
