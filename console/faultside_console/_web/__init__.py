"""The pages and their JSON twins."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI

    from faultside_classifier._store import Store
    from faultside_classifier._store.feedback import FeedbackStore


def mount(app: "FastAPI", store: "Store", feedback: "FeedbackStore", public_url: str | None = None) -> None:
    # Imported here so that `classify --html`, which shares the templates, does not load the web framework.
    from faultside_console._web import api, flaws, pages, query

    app.state.public_url = public_url
    app.include_router(api.router(store))
    app.include_router(pages.router(store, feedback))
    app.include_router(flaws.api_routes(store))
    app.include_router(flaws.page_routes(store))
    app.add_exception_handler(query.PageError, pages.show_error)
    app.add_exception_handler(404, pages.show_not_found)
