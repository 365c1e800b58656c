"""Finding runs by their words, with SQLite's FTS5 or PostgreSQL's GIN.

Text is split into words here and not by the database, so that a search means the same on both and in any locale.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._store.base import Session, batches

_MOST_FINDINGS = 20
_LONGEST_TEXT = 12_000
"""It also keeps each word's position within the 16,383 that PostgreSQL can count."""
_LONGEST_WORD = 64
_SHORTEST_PREFIX = 3
_FEW = 2000
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese. Each character is indexed alone, and their words are phrases."""
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"
"""The scripts of India and Sri Lanka, whose vowels are marks that `\\w` leaves out."""
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN = {code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)}
_TERM = re.compile(r'["“”]([^"“”]*)["“”]?|([^\s"“”]+)')

Match = tuple[str, object]
"""A condition on `runs`, and its parameter."""


@dataclass(slots=True, frozen=True)
class Term:
    """Words that must stand together."""

    words: Sequence[str]
    open_ended: bool
    """The last may be the start of a longer word."""


def terms_of(query: str) -> list[Term]:
    """Nothing but double quotes has a meaning, so any text can be pasted in."""
    found = [(_split(quoted or bare), bool(bare)) for quoted, bare in _TERM.findall(query)]
    return [Term(words, bare and len(words[-1]) >= _SHORTEST_PREFIX) for words, bare in found if words]


def matching(session: Session, terms: Sequence[Term]) -> Match:
    """Holds where all the terms occur."""
    if session.dialect == "postgres":
        # A rare word and a common one need opposite plans, and a prepared statement would keep one for both.
        session.script("SET LOCAL plan_cache_mode = force_custom_plan")
        phrases = (" <-> ".join(f"'{word}'" for word in term.words) + ":*" * term.open_ended for term in terms)
        sql, query = "SELECT run_id FROM run_words WHERE words @@ CAST(? AS TSQUERY)", " & ".join(phrases)
        # The planner takes a phrase of common words to be common, and would try every run in turn to fill a page.
        found = [run_id for (run_id,) in session.rows(f"{sql} LIMIT {_FEW}", [query])]
        return ("run_id = ANY(?)", found) if len(found) < _FEW else (f"run_id IN ({sql})", query)
    phrases = (f'"{" ".join(term.words)}"' + "*" * term.open_ended for term in terms)
    return "words_id IN (SELECT rowid FROM run_index WHERE run_index MATCH ?)", " ".join(phrases)


def words_of(verdict: Verdict) -> list[str]:
    return _split(" ".join(filter(None, dict.fromkeys(_texts(verdict))))[:_LONGEST_TEXT])[:_LONGEST_TEXT]


def put_words(session: Session, words: Mapping[str, Sequence[str]]) -> None:
    """Replace the words of stored runs, given by run id."""
    postgres = session.dialect == "postgres"
    # Many rows to a statement, because FTS5 writes a new segment of its index after each one.
    for run_ids in batches(list(words), 200):
        values = ", ".join(["(?, CAST(? AS TSVECTOR))" if postgres else "(?, ?)"] * len(run_ids))
        session.execute(
            f"INSERT INTO run_words (run_id, words) VALUES {values}"
            " ON CONFLICT (run_id) DO UPDATE SET words = excluded.words WHERE run_words.words <> excluded.words",
            [each for run_id in run_ids for each in (run_id, (_vector if postgres else " ".join)(words[run_id]))],
        )


def index_stored_runs(session: Session) -> None:
    """For a store from before there was a search."""
    last = ""
    sql = "SELECT run_id, verdict FROM runs WHERE run_id > ? ORDER BY run_id LIMIT 1000"
    while rows := session.rows(sql, [last]):
        found = {run_id: words_of(Verdict.from_json(text)) for run_id, text in rows}
        put_words(session, {run_id: words for run_id, words in found.items() if words})
        last = rows[-1][0]


def shed_deleted_words(session: Session) -> None:
    """FTS5 stops finding a deleted run at once, and keeps its words until a merge. This rewrites the whole index."""
    if session.dialect == "sqlite":
        session.execute("INSERT INTO run_index (run_index) VALUES ('optimize')")


def _texts(verdict: Verdict) -> Iterator[str | None]:
    yield from (verdict.request, verdict.answer, verdict.failure.quote if verdict.failure else None)
    findings = sorted(verdict.findings, key=lambda finding: finding.role != "root_cause")[:_MOST_FINDINGS]
    for finding in findings:
        yield from (finding.summary, finding.mode, finding.subject, finding.signature)
    yield from (item.quote for finding in findings for item in finding.evidence)


def _split(text: str) -> list[str]:
    """Whatever their case and accents."""
    if text.isascii():
        words = text.translate(_PLAIN).split()
    else:
        bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
        words = _WORD.findall(unicodedata.normalize("NFC", bare))
    return [word[:_LONGEST_WORD] for word in words]


def _vector(words: Sequence[str]) -> str:
    return " ".join(f"'{word}':{place}" for place, word in enumerate(words, 1))
