"""Starts the parts that a role needs, and stops them in the opposite order."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Protocol, Self, TypeVar

from fastapi import FastAPI
from prometheus_client import CollectorRegistry, Gauge

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._judge.runner import JudgeRunner
from faultside_classifier._metrics import Metrics
from faultside_classifier._metrics.otlp import MetricsPusher, VerdictExporter
from faultside_classifier._oncall.forgetting import erase_late
from faultside_classifier._store import Session, Store, StoreError, jobs, open_store
from faultside_classifier._store.feedback import FeedbackStore
from faultside_classifier._store.folder import LOG_FILE
from faultside_classifier._stream import Worker
from faultside_classifier._stream.evaluations import EvaluationsOnly
from faultside_classifier._stream.retention import Sweeper
from faultside_classifier._stream.watchdog import Watchdog
from faultside_collector._log import LogError, SpanLog, SqliteLog
from faultside_collector._otlp import LOGS
from faultside_collector._receivers import HttpReceiver, Intake
from faultside_collector._receivers.http import PATHS
from faultside_console import _web
from faultside_console._kafka_options import open_kafka
from faultside_console._server.http import (
    Condition,
    HttpServer,
    base_app,
    listen,
    point_exporters_to_the_receiver,
    refer_to_role,
)
from faultside_console._server.oncall import start_chores
from faultside_console._server.options import ServerError, ServerOptions
from faultside_console._web import doctor, feedback

_DRAIN_S = 10.0


class _Part(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


P = TypeVar("P", bound=_Part)


class Server:
    """A context manager. Entering raises ServerError, or returns with every port listening; leaving drains."""

    url: str
    store: Store
    """Absent in the collector role."""

    def __init__(self, options: ServerOptions) -> None:
        self.options = options
        self.metrics = Metrics()
        self.grpc_port: int | None = None
        self._parts = ExitStack()
        self._vital: list[Worker | HttpServer] = []
        self._files: list[Store | SqliteLog] = []
        self._watchdog: Watchdog | None = None
        self._stopping = False

    @property
    def healthy(self) -> bool:
        return not self._stopping and all(part.alive for part in self._vital)

    def _condition(self) -> Condition:
        if not self.healthy:
            return "stopping"
        stuck = self._watchdog is not None and self._watchdog.stuck
        if damaged := [each for each in self._files if each.damaged]:
            # Damage to an old run's page need not stop the new ones.
            return "damaged" if stuck or isinstance(damaged[-1], SqliteLog) else "degraded"
        return "stuck" if stuck else "waiting" if self._watchdog and self._watchdog.waiting else "ok"

    def __enter__(self) -> Self:
        self.options.check()
        try:
            self._start()
        except BaseException as error:
            self._parts.close()
            if isinstance(error, StoreError | LogError):
                raise ServerError(str(error)) from None
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopping = True
        self._parts.close()

    def _start(self) -> None:
        options, access = self.options, self.options.access
        app = base_app(self.metrics, self._condition)
        damaged = Gauge("faultside_data_damaged", "1 once corruption has been met", registry=self.metrics.registry)
        damaged.set_function(lambda: any(each.damaged for each in self._files))
        if options.classifies and (options.data / LOG_FILE).exists():
            with suppress(LogError):  # closing it frees its spare space, which a migration on a full disk needs
                SqliteLog(options.data / LOG_FILE).close()
        if options.classifies or options.shows:
            self.store = self._parts.enter_context(open_store(options.database or options.data))
            self._files.append(self.store)
        log = self._open_log() if options.collects or options.classifies else None
        listener = self._parts.enter_context(listen(access.host, options.port))
        self.url = access.url(listener.getsockname()[1])
        intake = Intake(log, self.metrics.registry) if log and options.collects else None
        self._mount_receivers(app, intake)
        if options.shows:
            self._mount_pages(app)
        else:
            refer_to_role(app, "console", "/", "/api/{rest:path}", "/runs{rest:path}", "/conversations{rest:path}")
        if options.push_metrics:
            self._run(self._exporter(MetricsPusher, options.push_metrics, "--push-metrics"))
        if log and options.classifies:
            start_chores(self._parts, options, self.store, log, self.metrics, self.url)
        # HTTP stops after the worker, so that what the drain counts can still be scraped.
        guarded = access.guard(app, intake.count_refusal if intake else None)
        self._vital.append(self._run(HttpServer(guarded, listener, access)))
        if log and options.classifies:
            self._start_classifying(log)
        if intake:
            if options.grpc_port is not None:
                self._start_grpc(intake, options.grpc_port)
            self._parts.callback(intake.close)

    def _run(self, part: P) -> P:
        part.start()
        self._parts.callback(part.stop)
        return part

    def _open_log(self) -> SpanLog:
        options = self.options
        log = open_kafka(options.kafka) if options.kafka else SqliteLog(options.data / LOG_FILE)
        if isinstance(log, SqliteLog):
            self._files.append(log)
        self._parts.callback(log.close)
        return log

    def _mount_receivers(self, app: FastAPI, intake: Intake | None) -> None:
        paths = PATHS if intake else {}
        if not intake and self.options.shows:
            paths = {"/v1/logs": LOGS}
            intake = Intake(EvaluationsOnly(self.store, self.metrics.feedback), CollectorRegistry())
            self._parts.callback(intake.close)
        if intake:
            for path, signal in paths.items():
                app.add_route(path, HttpReceiver(intake, signal), include_in_schema=False)  # type: ignore[arg-type]
        if self.options.collects:
            point_exporters_to_the_receiver(app)
        refer_to_role(app, "collector", *(PATHS.keys() - paths.keys()))

    def _mount_pages(self, app: FastAPI) -> None:
        feedback_store = FeedbackStore(self.store, self.metrics.feedback)
        app.include_router(feedback.router(feedback_store))
        app.include_router(doctor.router(self.store, self.options.classifier))
        _web.mount(app, self.store, feedback_store, self.options.access.public_url)

    def _exporter(self, kind: type[P], url: str, flag: str) -> P:
        try:
            return kind(self.metrics, url)  # type: ignore[call-arg]
        except ValueError as error:
            raise ServerError(f"{flag}: {error}") from None

    def _start_classifying(self, log: SpanLog) -> None:
        options, metrics = self.options, self.metrics
        exporter = None
        if options.export_verdicts:
            exporter = self._run(self._exporter(VerdictExporter, options.export_verdicts, "--export-verdicts"))
        if options.judging:
            self._run(JudgeRunner(self.store, options.judging, metrics.registry, metrics.feedback))
        self._run(Sweeper(self.store, options.retention, metrics))
        worker = Worker(
            log,
            self.store,
            options.classifier,
            metrics,
            options.limits,
            on_first_close=self._on_first_close,
            on_verdict=exporter.export if exporter else None,
        )
        worker.start()
        # On Kafka the backlog has no end, and the rest of the group takes it over.
        self._parts.callback(worker.stop, 0 if options.role == "classifier" else _DRAIN_S)
        self._vital.append(worker)
        self._watchdog = worker.watchdog

    def _on_first_close(self, session: Session, verdicts: Sequence[Verdict], now: float) -> None:
        if self.options.judging:
            jobs.enqueue(session, verdicts, self.options.judging.triage, now)
        erase_late(session, verdicts, now)

    def _start_grpc(self, intake: Intake, port: int) -> None:
        from faultside_collector._receivers.grpc import GrpcReceiver

        access, remedy = self.options.access, "choose another with --grpc-port, or pass --no-grpc"
        listen(access.host, port, remedy).close()  # gRPC would print an error of its own, and not say what is wrong
        try:
            receiver = GrpcReceiver(
                intake, host=access.host, port=port, authorize=access.may_send, tls=access.tls_pair()
            )
        except OSError as error:
            raise ServerError(f"{error}; {remedy}") from None
        self.grpc_port = self._run(receiver).port
