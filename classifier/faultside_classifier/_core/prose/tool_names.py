"""What a tool does, as far as its name tells."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from faultside_classifier._core.prose.lexicon import BROAD, CHANGES, concept, keys, split_words, stem

Effect = Literal["read", "write", "unknown"]

_SEARCHES = frozenset(
    "search find query lookup grep glob suche suchen finde finden buscar chercher rechercher cerca zoek".split()
)
_READS = _SEARCHES | frozenset(
    "get list read fetch check view show describe retrieve load look inspect browse count calculate compute think "
    "estimate compare validate verify preview status details info history ls cat quote draft simulate "
    "track locate match analyze analyse summarize summarise translate convert classify extract parse review scan "
    "diagnose explain recommend suggest evaluate assess identify detect forecast tail screen score audit "
    "hole holen lies lesen zeige prüfe pruefe obtener consultar leer lire obtenir listar".split()
)
_NOUNS_TOO = frozenset(
    "email mail message sms dm payment payout reservation invitation deployment cancellation file issue record store "
    "contact place release schedule book commit post return exchange charge transfer refund purchase open "
    "deposit provision phone debit".split()
)
"""At the head of a name these may be the thing rather than the act, as in `file_search`."""
_RELATED = (
    {"send", "email", "message", "post", "share"},
    {"pay", "refund", "buy", "send"},
    {"book", "buy", "event"},
    {"cancel", "delete", "close", "stop", "return"},
    {"cancel", "return", "refund", "exchange"},
    {"deploy", "push", "install", "post", "restart", "rollback", "promote"},
    {"enable", "stop", "turn", "toggle", "pause"},
    {"ship", "send"},
    {"escalate", "reassign"},
    {"book", "reschedule"},
    {"revoke", "cancel", "delete", "stop"},
    {"assign", "reassign", "escalate", "share"},
)
_OPEN_ENDED = frozenset(
    "bash shell sh terminal exec execute run python code interpreter script sql http api request curl browser computer "
    "click agent ask delegate task transfer workflow action tool invoke process handle manage".split()
)
_GENERAL_VERBS = frozenset(
    map(stem, "create add make update change modify edit set put write save store record place issue open".split())
)


@dataclass(slots=True, frozen=True)
class Action:
    effect: Effect
    verb: str | None
    """The kind of change that the name leads with."""
    keys: frozenset[str]
    searches: bool = False
    lead: str = ""
    """The stem of the name's own verb, in the lexicon or not. Empty for a read, and for one as general as "add"."""
    changes: frozenset[str] = field(init=False)
    """Every kind of change that the name speaks of: `create_payment` both creates and pays."""

    @property
    def objects(self) -> set[str]:
        """What it acts on."""
        return {name for name in self.keys - BROAD if name != self.verb and stem(name) != self.lead}

    def __post_init__(self) -> None:
        object.__setattr__(self, "changes", frozenset(self.keys & CHANGES.keys() if self.effect == "write" else ()))


def action_of(tool_name: str) -> Action:
    return _action(tool_name[-100:])


def effect_of(tool_name: str) -> Effect:
    """`unknown` for a shell, a sub-agent or any other name without a telling verb."""
    return _action(tool_name[-100:]).effect


def related(change: str) -> set[str]:
    """The changes by which `change` could have been made: a message is sent, a booking is an event."""
    if change == "invite":
        return {"invite", "send", "email", "message", "share", "event", "book"}
    return {change}.union(*(group for group in _RELATED if change in group))


def could_do_anything(action: Action) -> bool:
    return action.effect == "unknown" and "answer" not in action.keys


def is_open_ended(action: Action) -> bool:
    """A shell, a sub-agent or the like, rather than a tool for one job whose verb the lexicon lacks."""
    return could_do_anything(action) and (len(action.keys) < 2 or not _OPEN_ENDED.isdisjoint(action.keys))


def is_broad(action: Action) -> bool:
    return action.changes <= BROAD


@lru_cache(maxsize=2048)
def _action(name: str) -> Action:
    own = name.rpartition("__")[2] or name  # MCP clients put the server's name first
    parts, named = split_words(own), frozenset(keys(own))
    changes = [word for word in parts if concept(word) in CHANGES]
    if "transfer" in parts and "to" in parts[:2] and "account" not in named:
        return Action("unknown", None, named)  # passes the conversation on, not money
    if parts[:2] in (["check", "in"], ["check", "out"]) and len(parts) <= 3 and "status" not in parts:
        return Action("unknown", None, named, lead="check " + parts[1])
    for word in parts:
        if word in _READS:
            # `get_or_create` and `find_and_replace` do both.
            if changes and {"and", "or"} & set(parts):
                return _write(changes[0], named)
            return Action("read", None, named, searches=word in _SEARCHES)
        if word in changes and word not in _NOUNS_TOO and not word.endswith(("s", "ed", "ing")):
            return _write(word, named)
    after_a_service = len(parts) > 2 and parts[1] in ("post", "charge", "refund", "book")  # `chat_post_message`
    if changes and (changes[0] == parts[0] or after_a_service) and not changes[0].endswith("s"):
        return _write(changes[0], named)
    return Action("unknown", None, named, lead=stem(parts[0]) if parts and parts[0] not in _OPEN_ENDED else "")


def _write(verb: str, named: frozenset[str]) -> Action:
    return Action("write", concept(verb), named, lead="" if stem(verb) in _GENERAL_VERBS else stem(verb))
