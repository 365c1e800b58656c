"""Finding runs by their words, on both stores."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from faultside_classifier._core.verdict import Evidence
from faultside_classifier._store import browse, open_store, schema, search
from faultside_classifier._store.deletion import delete_runs
from faultside_classifier._store.runs import update_verdict
from faultside_classifier._store.search import shed_deleted_words, terms_of
from tests.support.verdicts import cause, put, verdict

RUNS = [
    verdict(run_id="a", request="Refund order K-4471, please.", answer="It is refunded.", user_id="ana"),
    verdict(run_id="b", request="Where is my order?", answer="Im Café an der Straße, ÜBERMORGEN."),
    verdict(cause(), run_id="c", request="请把订单退款给我", answer="मेरा ऑर्डर कहाँ है"),
    verdict(run_id="d", request="not near, and or \0 o'clock " + "x" * 5000, failure=Evidence(None, None, "KeyError")),
]


def found(store, query, **filters):
    chosen, terms = browse.Filter(**filters), terms_of(query)
    with store.read() as session:
        match = search.matching(session, terms) if terms else None
        ids = sorted(run.verdict.run_id for run in browse.list_runs(session, chosen, 50, match=match))
        assert browse.count_runs(session, chosen, match=match) == len(ids)
    return "".join(ids)


def test_a_search_means_the_same_on_both_stores(store):
    put(store, RUNS, start=0)
    cases = {
        "order": "ab",
        "ORDER refunded": "a",
        "ord": "ab",
        "or": "d",
        '"ord"': "",
        '"my order"': "b",
        "“order my”": "",
        '"my order': "b",
        "k-4471": "a",
        "4471-k": "",
        "cafe strasse übermorgen": "b",
        "退款": "c",
        "款退": "",
        "कहाँ": "c",
        "कहें": "",
        "move_crate 500": "c",
        "tool.mistranslation": "c",
        "PUT /crates": "c",
        "keyerror": "d",
        "NOT NEAR( AND OR* o'clock\\ \0 \ud800": "d",
        "words: order": "",
        "x" * 300: "d",
    }
    assert {query: found(store, query) for query in cases} == cases
    assert found(store, "order", user_id="ana") == "a"


def test_the_words_follow_the_verdict(store):
    [run] = put(store, [verdict(run_id="a", request="first")], start=0)
    put(store, [replace(run, request="second")], start=1)
    assert (found(store, "first"), found(store, "second")) == ("", "a")
    with store.write() as session:
        update_verdict(session, replace(run, request="third"))
    assert (found(store, "second"), found(store, "third")) == ("", "a")
    with store.write() as session:
        delete_runs(session, ["a"])
    put(store, [verdict(run_id="b", request="fourth")], start=2)
    assert (found(store, "third"), found(store, "fourth")) == ("", "b")


def test_a_deleted_runs_words_can_be_shed_from_the_file(tmp_path):
    def held():
        return any(b"zqxjvwk" in file.read_bytes() for file in tmp_path.glob("store.sqlite*"))

    with open_store(tmp_path) as store:
        put(store, [*RUNS, verdict(run_id="e", request="Zqxjvwk")], start=0)
        with store.write() as session:
            delete_runs(session, ["e"])
        assert held()
        with store.write() as session:
            shed_deleted_words(session)
        store.scrub()
        assert not held()
        assert found(store, "order") == "ab"


def test_a_released_store_is_searchable_by_its_findings(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript((Path(__file__).with_name("stores") / "0.1.0.sql").read_text())
    with open_store(tmp_path) as store:
        assert found(store, "tool.crash") == "a" * 32


@pytest.mark.service
def test_so_is_one_in_postgres(postgres_url, monkeypatch):
    released = {version: sql for version, sql in schema.migrations("postgres").items() if version <= 3}
    with monkeypatch.context() as patch:
        patch.setattr(schema, "migrations", lambda _: released)
        with open_store(postgres_url) as store, store.write() as session:
            session.execute(
                "INSERT INTO runs (run_id, service, outcome, harm, known_outcome, risk, tokens, revision, arrived_at,"
                " verdict) VALUES ('a', 'depot', 'failed', 1, 'failed', 1, 0, 0, 0, ?)",
                [verdict(cause(), run_id="a").to_json()],
            )
    with open_store(postgres_url) as store:
        assert found(store, "move_crate") == "a"


def test_each_release_is_offered_once_however_alike_their_names(store):
    pairs = [("a", None), ("a", "b"), ("a", "b c"), ("a b", None), ("a b", "c"), ("é", "1")]
    with store.read() as session:
        assert browse.releases(session) == []
    put(store, [verdict(service=service, service_version=version) for service, version in pairs * 2], start=0)
    with store.read() as session:
        assert browse.releases(session) == pairs


def test_a_word_of_many_runs_finds_them_all(store, monkeypatch):
    monkeypatch.setattr(search, "_FEW", 2)
    put(store, [verdict(run_id=name, request="order") for name in "abc"], start=0)
    assert found(store, "order") == "abc"
