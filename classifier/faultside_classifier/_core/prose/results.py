"""What a tool's result says of itself: an error, or nothing at all."""

import re
from itertools import islice
from typing import Any

from faultside_classifier._core.facts.results import (
    MAX_PARSED,
    is_empty,
)
from faultside_classifier._core.facts.values import parse
from faultside_classifier._core.prose.lexicon import CHANGES, concept, split_words, stem
from faultside_classifier._core.prose.phrases import Phrases, fold
from faultside_classifier._core.prose.tool_names import Action

_NO_MATCH = Phrases(
    "no _ found, no _ result*, no _ match*, 0 results, nothing found, not found, keine _ gefunden, keine treffer",
    "aucun résultat, sin resultados, nenhum resultado, nessun risultato, не найден*, 未找到, 見つかりません",
)
_WITHHELD = Phrases("omitted, withheld, blocked, filtered, suppressed, censored, blockiert, bloqué*, bloquead*")
_REFUSED_STATE = re.compile(
    r"fail|error|declin|reject|denied|refus|conflict|forbid|unavailab|invalid|insufficient|expired|unauthori[sz]|bounc"
    r"|undeliver|timed?.?out|exceeded|sold.?out|out.?of.?stock|aborted|unsuccess|ineligib|^(?:not|no)[_ -](?!change|op)"
    r"|^(?:locked|blocked|full|rolled.?back)$|abgelehnt|fehl|ungültig|ausgebucht|^nicht|échec|rechaz|fall[oi]"
)
_STATE_FIELD = re.compile(
    r"(?:^|_|(?<=[a-z])(?=[SR]))(?i:status|state|result|outcome|phase|code|ergebnis|estado|statut)$"
)
_REASON_FIELD = re.compile(r"(?i)(?:error|failure|decline|reject(?:ion)?|denial|fehler)_?(?:code|reason|message|grund)")
_EXIT_FIELDS = frozenset("exit_code exitcode returncode return_code exit_status failed failures".split())
_EXPLANATIONS = frozenset("reason message detail warning grund meldung problems".split())
_XML_STATE = re.compile(r"<(?:status|result|state)>([\w ]{2,30})<")
_REFUSAL_IN_WORDS = Phrases(
    "cannot, can't, could not, couldn't, unable to, failed, denied, declined, rejected, refused, not allowed",
    "not permitted, not authorized, insufficient, not found, was not, were not, unavailable, sold out, timed out",
    "is closed, has expired, no longer, exceeds, fehlgeschlagen, abgelehnt, verweigert, nicht möglich",
    "konnte _ nicht, kann _ nicht, nicht gefunden, impossible",
    "refusé*, échec, rechazad*, no se pudo",
)
_OPENS_WELL = Phrases("ok, success*, done, sent, created, updated, saved, 0 failed, erfolgreich")
_SET_A_STATE = frozenset({"reject", "cancel", "close", "stop", "revoke", "rollback"})
"""After these, "rejected" or "locked" may be just what was asked for."""
_TOOK_EFFECT = ("accepted", "applied", "succeeded", "successful", "allowed", "erfolg", "erfolgreich")
_OUTCOMES = ("delivered", "confirmed", "completed", "processed", "done", "available", "authorized", "approved")
"""False is a refusal only with a reason beside it, since it may also mean "not yet"."""


def finds_nothing(text: str) -> bool:
    """A search's way of saying that nothing matched."""
    if is_empty(text) or len(text) > 300:
        return is_empty(text)
    value = parse(text)
    if isinstance(value, dict) and any(isinstance(item, list) for item in value.values()):
        return not any(item for item in value.values() if isinstance(item, list | dict))
    return _NO_MATCH.search(fold(text)) is not None


def is_withheld(text: str) -> bool:
    """The whole result is a bracketed notice that a filter took the content out."""
    if not 10 < len(text) < 200 or text[0] + text.rstrip()[-1:] not in ("<>", "[]", "()") or '"' in text:
        return False
    return text.count(" ") >= 2 and _WITHHELD.search(fold(text)) is not None


def reports_refusal(text: str, action: Action, arguments: str) -> bool:
    """What, in the result of a change, means that it was not made. In a record that was read it is data."""
    if len(text) >= MAX_PARSED:
        return False
    asked = arguments[:MAX_PARSED].lower()
    value = parse(text)
    if isinstance(value, dict):
        # Many APIs wrap the outcome in one object, named for what was to be made.
        inner = [item for item in value.values() if isinstance(item, dict)] if len(value) <= 2 else []
        return any(_refuses(record, action, asked) for record in (value, *inner))
    if value is not None or action.effect != "write":
        return False
    if state := _XML_STATE.search(text):
        return _is_refused_state(state[1], action, asked)
    first = re.split(r'\n|\. |["“]', fold(text[:200]))[0]
    found = _REFUSAL_IN_WORDS.search(first) if len(text) < 400 and not _OPENS_WELL.search(first) else None
    if found is None or found[0] in asked or (found[0].endswith("ed") and action.changes & _SET_A_STATE):
        return False
    return not any(word.endswith("ed") and concept(word) in CHANGES for word in split_words(first[: found.start()]))


def _refuses(record: dict[Any, Any], action: Action, asked: str) -> bool:
    if record.get("ok") is True or record.get("success") is True:
        return False
    for name, value in islice(record.items(), 40):
        field = str(name)[:40]
        if isinstance(value, str):
            if _STATE_FIELD.search(field) and len(value) <= 40 and _is_refused_state(value, action, asked):
                return True
        elif value is False or (value == 0 and isinstance(value, int)):
            if _is_the_effect(field.lower(), value, record, action) and field.lower() not in asked:
                return True
        elif isinstance(value, int) and (field.lower() in _EXIT_FIELDS or (field == "code" and 400 <= value < 600)):
            return True
        if value and _REASON_FIELD.fullmatch(field) and action.changes.isdisjoint(_SET_A_STATE):
            return str(value).lower() not in ("0", "none", "ok") and str(value).lower() not in asked
    return False


def _is_refused_state(state: str, action: Action, asked: str) -> bool:
    state = state.lower()
    asked_for = "reject" in action.changes or not state.startswith(("denied", "refused", "rejected"))
    if (
        action.changes & _SET_A_STATE
        and asked_for
        and not state.startswith(("fail", "error", "not", "fehl", "forbid", "conflict"))
    ):
        return False
    if action.verb == "update" and state.startswith("failed_"):
        return False  # the state of the record, not of the call
    return _REFUSED_STATE.search(state) is not None and state not in asked and not state.startswith("no_error")


def _is_the_effect(field: str, value: int, record: dict[Any, Any], action: Action) -> bool:
    """The field says whether the tool did its job: `"booked": false` from `book_seat`."""
    explained = any(record.get(name) for name in _EXPLANATIONS)
    own = concept(field) in action.changes or " ".join(map(stem, split_words(field))) == action.lead
    if value is False:
        return own or field in _TOOK_EFFECT or (explained and field in _OUTCOMES)
    return own and explained
