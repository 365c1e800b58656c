"""One contract for both span logs, then what only Kafka can do. They share a file so as to share a broker."""

import dataclasses
import json
import os
import threading
import time
import uuid

import pytest

from faultside_collector._log import LogError, LogUnavailableError, SqliteLog, parts
from faultside_collector._log.kafka_settings import KafkaSettings
from faultside_collector._otlp import OtlpError, TooLargeError, encode_json, encode_protobuf
from tests.support.certificates import self_signed
from tests.support.kafka import PASSWORD, USER, Broker
from tests.support.otlp import Follower, eventually, raw, span

KEY = "sk-" + "Ab3" * 12


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificate):
    with Broker(tmp_path_factory.mktemp("kafka"), pem=certificate.both) as running:
        yield running


@pytest.fixture
def settings(broker):
    name = f"spans-{uuid.uuid4().hex}"
    return KafkaSettings(broker.address, topic=name, group=name, partitions=3, client={"fetch_max_wait_ms": 50})


@pytest.fixture
def opened():
    """Closes logs and clients at the end."""
    things = []
    yield lambda thing: things.append(thing) or thing
    for thing in things:
        thing.close()


@pytest.fixture
def open_kafka(settings, opened):
    from faultside_collector._log.kafka import KafkaLog

    return lambda stall_seconds=60, **changes: opened(
        KafkaLog(dataclasses.replace(settings, **changes), stall_seconds=stall_seconds)
    )


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=pytest.mark.service)])
def open_log(request, tmp_path, opened):
    if request.param == "kafka":
        return request.getfixturevalue("open_kafka")
    return lambda: opened(SqliteLog(tmp_path / "log.db"))


def ids(spans):
    return sorted((each.trace_id, each.span_id) for each in spans)


def many(count, first=1):
    return [span(trace, number) for number in (1, 2) for trace in range(first, first + count)]


class TestContract:
    def test_spans_come_back_whole_in_order_and_each_trace_on_one_partition(self, open_log):
        log, sent = open_log(), [span(trace, n, text="é😀", n=n) for n in range(1, 5) for trace in range(1, 21)]
        log.append([])
        log.append(raw(*sent[:40]))
        log.append(raw(*sent[40:]))
        with Follower(log) as follower:
            assert sorted(follower.catch_up(), key=lambda s: s.trace_id) == sorted(sent, key=lambda s: s.trace_id)
        assert len({(each.trace_id, r.partition) for r in follower.records for each in r.spans()}) == 20
        assert all(record.redacted for record in follower.records)

    def test_a_reopened_log_is_the_same_log_and_resumes_at_the_cursors(self, open_log):
        log = open_log()
        log.append(raw(*many(10)))
        with Follower(log) as first:
            first.catch_up()
            first.reader.trim(first.cursors)
        log.append(raw(*many(10, first=11)))
        log.close()
        reopened = open_log()
        with Follower(reopened, first.cursors) as second:
            assert ids(second.catch_up()) == ids(many(10, first=11))
        assert (reopened.identity, second.skipped) == (log.identity, 0)

    def test_nothing_comes_before_a_seek_and_a_seek_rewinds(self, open_log):
        log = open_log()
        log.append(raw(*many(10)))
        with Follower(log) as follower:
            follower.partitions = set(eventually(lambda: follower.reader.poll(0.02).assigned))
            assert not any(polled.records or polled.clocks for polled in (follower.reader.poll(0.1) for _ in range(3)))
            for _ in range(2):
                follower.spans, follower.clocks = [], {}
                for partition in follower.partitions:
                    follower.reader.seek(partition, None)
                assert ids(follower.catch_up()) == ids(many(10))

    def test_a_backlog_comes_in_bounded_polls_with_its_lag_and_its_own_time(self, open_log):
        log, started = open_log(), time.time()
        log.append(raw(*(span(1, number, text="x " * 100_000) for number in range(1, 61))))
        appended = time.time()
        time.sleep(0.05)
        with Follower(log) as follower:
            polled = eventually(lambda: (polled := follower.poll()).records and polled)
            partition = polled.records[0].partition
            assert sum(len(record.data) for record in polled.records) < 5 * 2**20
            assert started - 0.01 <= polled.records[0].arrived <= polled.clocks[partition] <= appended
            assert eventually(lambda: follower.reader.lag().get(partition)) > 0
            assert len(follower.catch_up()) == 60
            assert set(follower.reader.lag().values()) == {0}
            assert follower.reader.end_offsets()[partition] == follower.cursors[partition]

    def test_log_time_never_passes_a_record_that_is_still_to_come(self, open_log):
        log = open_log()

        def write(first):
            for trace in range(first, first + 25):
                log.append(raw(span(trace)))

        writers = [threading.Thread(target=write, args=(first,)) for first in (1, 101, 201, 301)]
        with Follower(log) as follower:
            follower.catch_up()
            for writer in writers:
                writer.start()
            while any(writer.is_alive() for writer in writers):
                before = dict(follower.clocks)
                polled = follower.poll()
                assert all(record.arrived >= before[record.partition] for record in polled.records)
                assert all(clock >= before[partition] for partition, clock in polled.clocks.items())
            assert len(set(ids(follower.catch_up()))) == len(follower.spans) == 100

    def test_a_huge_span_is_whole_and_never_costs_its_neighbours(self, open_log):
        log, huge = open_log(), span(1, 2, tool="search", result=os.urandom(3_000_000).hex())
        log.append(raw(span(1, 1), huge, span(1, 3)))
        with Follower(log) as follower:
            follower.catch_up()
        before, *arrived, after = (each for record in follower.records for each in record.parse())
        if not isinstance(log, SqliteLog):
            arrived = parts.join([parts.part_of(each).data for each in arrived])
        assert [each.span for each in (before, *arrived, after)] == [span(1, 1), huge, span(1, 3)]

    def test_secrets_never_reach_the_log(self, open_log):
        log = open_log()
        log.append(raw(span(prompt=f"use {KEY}", api_key="hunter2")))
        with Follower(log) as follower:
            assert follower.catch_up()[0].attributes == {"prompt": "use [REDACTED]", "api_key": "[REDACTED]"}
        assert KEY.encode() not in follower.records[0].data

    def test_a_cursor_past_the_end_loses_nothing(self, open_log):
        log = open_log()
        log.append(raw(*many(10)))
        with Follower(log, dict.fromkeys(range(3), 1000)) as follower:
            assert ids(follower.catch_up()) == ids(many(10))

    def test_a_closed_log_refuses_retryably(self, open_log):
        log = open_log()
        log.close()
        with pytest.raises(LogUnavailableError):
            log.append(raw(span()))


@pytest.mark.service
class TestKafka:
    @pytest.fixture
    def admin(self, broker, opened):
        from kafka import KafkaAdminClient

        return opened(KafkaAdminClient(bootstrap_servers=broker.address))

    @pytest.fixture
    def producer(self, broker, opened):
        from kafka import KafkaProducer

        return opened(KafkaProducer(bootstrap_servers=broker.address, enable_idempotence=False))

    def test_another_producers_records_join_ours_and_are_redacted(self, open_kafka, settings, producer):
        log, key = open_kafka(), span(7).trace_id.encode()
        log.append(raw(span(7, 1)))
        as_json = json.dumps(encode_json([span(7, 3, note=KEY)])).encode()
        for value in (encode_protobuf([span(7, 2, note=KEY)]), as_json):
            producer.send(settings.topic, value, key).get(60)
        with Follower(log) as follower:
            assert [each.attributes.get("note") for each in follower.catch_up()] == [None, "[REDACTED]", "[REDACTED]"]
            assert len({record.partition for record in follower.records}) == 1
            assert [record.redacted for record in follower.records] == [True, False, False]
            producer.send(settings.topic, b"not OTLP", key).get(60)
            [poison] = eventually(lambda: follower.reader.poll(0.02).records)
        with pytest.raises(OtlpError, match="not OTLP protobuf"):
            poison.spans()

    def test_a_producer_with_a_wrong_clock_does_not_move_log_time(self, open_kafka, settings, admin, producer):
        admin.create_topics({settings.topic: {"num_partitions": 1}}, wait_for_metadata=True)
        hour_ago = round(time.time()) - 3600
        for number, seconds in enumerate((hour_ago, 5, time.time() + 1800), 1):
            producer.send(settings.topic, encode_protobuf([span(1, number)]), timestamp_ms=int(seconds * 1000)).get(60)
        with Follower(open_kafka()) as follower:
            follower.catch_up()
        assert [record.arrived for record in follower.records] == [hour_ago] * 3

    def test_readers_share_the_partitions_and_take_over_from_each_other(self, open_kafka):
        log, cursors = open_kafka(), {}
        with Follower(log, cursors) as first:
            first.catch_up()
            with Follower(log, cursors) as second:
                first.until(lambda: second.poll() and first.partitions and second.partitions)
                first.until(lambda: second.poll() and sorted([*first.partitions, *second.partitions]) == [0, 1, 2])
                log.append(raw(*many(30)))
                first.until(lambda: second.poll() and len(first.spans + second.spans) >= 60)
            log.append(raw(*many(30, first=31)))
            first.until(lambda: len(first.partitions) == 3)
            assert second.spans
            assert ids(first.catch_up() + second.spans) == ids(many(60))

    def test_a_rebalance_ends_although_the_readers_poll_seldom(self, open_kafka):
        log = open_kafka()
        with Follower(log) as first, Follower(log) as second:
            for _ in range(60):
                first.poll()
                time.sleep(0.3)
                second.poll()
                if first.partitions and second.partitions:
                    break
            assert first.partitions
            assert second.partitions

    def test_partitions_that_are_added_are_read(self, open_kafka, settings, admin, producer, monkeypatch):
        monkeypatch.setattr("faultside_collector._log.kafka_group._STUCK_SECONDS", 3600)
        with Follower(open_kafka(partitions=1)) as follower:
            follower.catch_up()
            admin.create_partitions({settings.topic: 2})
            # Polls that end at once are those that used to drop the join.
            eventually(lambda: follower.poll(0) and follower.partitions == {0, 1})
            producer.send(settings.topic, encode_protobuf([span()]), partition=1).get(60)
            assert follower.catch_up() == [span()]

    def test_records_lost_to_retention_are_counted(self, open_kafka, settings, admin):
        from kafka import TopicPartition

        log = open_kafka(partitions=1)
        log.append(raw(*(span(trace) for trace in range(1, 11))))
        admin.delete_records({TopicPartition(settings.topic, 0): 7})
        with Follower(log, {0: 2}) as follower:
            assert (len(follower.catch_up()), follower.skipped) == (3, 5)
            follower.reader.trim(follower.cursors)
        [offsets] = admin.list_group_offsets(settings.group).values()
        assert [each.offset for each in offsets.values()] == [10]

    def test_a_topic_that_is_made_again_is_another_log(self, open_kafka, settings, admin):
        identity = open_kafka().identity
        admin.delete_topics([settings.topic])
        eventually(lambda: settings.topic not in admin.list_topics())
        assert open_kafka().identity != identity

    def test_a_span_past_the_topics_own_size_limit_goes_in_parts(self, open_kafka, settings, admin):
        layout = {"num_partitions": 1, "configs": {"max.message.bytes": "200000"}}
        admin.create_topics({settings.topic: layout}, wait_for_metadata=True)
        log, large = open_kafka(), span(1, 2, text=os.urandom(500_000).hex())
        log.append(raw(span(1, 1), large))
        with Follower(log) as follower:
            assert follower.catch_up()[0] == span(1, 1)
            sent = [
                parts.part_of(each)
                for record in follower.records
                for each in record.parse()
                if each.span.name != "step"
            ]
        assert len(sent) == 3
        assert [each.span for each in parts.join([part.data for part in sent])] == [large]

    def test_a_request_that_would_swell_on_the_topic_is_refused(self, open_kafka):
        [one] = raw(dataclasses.replace(span(), resource={"notes": "x " * 15_000}))
        with pytest.raises(TooLargeError):
            open_kafka().append([dataclasses.replace(one, trace_id=n.to_bytes(16)) for n in range(1, 20_000)])

    def test_tls_and_sasl_pass_through_and_a_wrong_password_is_named(self, open_kafka, broker, certificate):
        client = {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(certificate.cert),
            "sasl_mechanism": "PLAIN",
            "sasl_plain_username": USER,
            "sasl_plain_password": PASSWORD,
        }
        log = open_kafka(servers=broker.secure_address, client=client)
        log.append(raw(span()))
        with Follower(log) as follower:
            assert follower.catch_up() == [span()]
        wrong = client | {"sasl_plain_password": "not-the-password", "bootstrap_timeout_ms": 3000}

        def is_named():
            with pytest.raises(LogError) as refused:
                open_kafka(servers=broker.secure_address, client=wrong)
            assert "not-the-password" not in str(refused.value)
            return "Invalid username or password" in str(refused.value)

        eventually(is_named)  # a busy broker may not get as far as the password in time

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"client": {"security.protocol": "SSL"}}, "did you mean security_protocol"),
            ({"client": {"security_protocol": "TLS"}}, "must be one of PLAINTEXT, SSL"),
            ({"client": {"sasl_mechanism": "plain"}}, "must be one of PLAIN, "),
            ({"client": {"security_protocol": "SASL_SSL"}}, "go together"),
            ({"client": {"sasl_mechanism": "PLAIN"}}, "go together"),
            ({"client": {"ssl_cafile": "no-such.pem"}}, "no-such.pem, which is not a file"),
            ({"client": {"acks": 0}}, "spans could be lost"),
            ({"client": {"group_id": "x"}}, "--kafka-group"),
            ({"client": {"linger_ms": "5ms"}}, "whole number"),
            ({"client": {"sasl_plain_password": 1234}}, "in quotes"),
            ({"client": {"max_request_size": 1000}}, "at least 131,072"),
            ({"topic": "my spans"}, "cannot name a Kafka topic"),
            ({"servers": "kafka://127.0.0.1:1"}, "HOST:PORT"),
        ],
    )
    def test_bad_settings_are_named(self, open_kafka, changes, message):
        with pytest.raises(LogError, match=message):
            open_kafka(**changes)

    def test_an_outage_refuses_appends_and_stops_log_time_and_then_all_goes_on(self, open_kafka, broker):
        from faultside_collector._log.kafka import MAX_IN_FLIGHT_BYTES

        log, impatient = open_kafka(), open_kafka(stall_seconds=0.2)
        with Follower(log) as follower:
            log.append(raw(*many(10)))
            eventually(lambda: accepts(impatient, span(99)))
            follower.catch_up()
            broker.stop(kill=True)
            stopped = time.time()
            try:
                large = raw(*(span(99, number, text="x " * 250_000) for number in range(1, 41)))
                for _ in range(3):
                    with pytest.raises(LogUnavailableError):
                        impatient.append(large)
                    follower.poll()
                assert 0 < impatient._window._bytes <= MAX_IN_FLIGHT_BYTES
                with pytest.raises(LogError, match=broker.address):
                    open_kafka(client={"bootstrap_timeout_ms": 300})
                follower.poll()
                assert max(follower.clocks.values()) <= stopped
            finally:
                broker.start()
            eventually(lambda: accepts(log, *many(10, first=11)))
            eventually(lambda: accepts(impatient, span(21, 1), span(21, 2)))
            assert set(ids(many(21))) <= set(ids(follower.catch_up()))


def accepts(log, *spans):
    try:
        log.append(raw(*spans))
    except LogUnavailableError:
        return False
    return True
