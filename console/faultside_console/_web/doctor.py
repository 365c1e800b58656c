"""`GET /api/doctor`, which `faultside doctor --url` reads."""

from fastapi import APIRouter, Response

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._doctor.diagnosis import Diagnosis
from faultside_classifier._doctor.stored import diagnose
from faultside_classifier._store import Store
from faultside_console._web.render import HEADERS


def router(store: Store, classifier: Classifier) -> APIRouter:
    api = APIRouter(prefix="/api")

    @api.get("/doctor")
    def doctor(response: Response, service: str | None = None) -> Diagnosis:
        """What each service's latest closed runs can and cannot show, and its readiness."""
        response.headers.update(HEADERS)
        return diagnose(store, classifier, service)

    return api
