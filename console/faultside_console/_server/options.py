"""What a server is to do, checked before anything is opened."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._judge.runner import LiveJudging
from faultside_classifier._oncall.delivery import Webhook
from faultside_classifier._store import DEFAULT_DATA
from faultside_classifier._stream import Limits
from faultside_classifier._stream.retention import Retention
from faultside_collector._log.kafka_settings import KafkaSettings
from faultside_console._access import Access

Role = Literal["all", "collector", "classifier", "console"]


class ServerError(Exception):
    """The server cannot start as asked. The message says what to do."""


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    role: Role = "all"
    data: Path = DEFAULT_DATA
    database: str | None = field(default=None, repr=False)
    kafka: KafkaSettings | None = None
    access: Access = field(default_factory=Access)
    port: int = 4318
    grpc_port: int | None = 4317
    """None turns gRPC off. As with `port`, 0 takes any that is free."""
    grace: float = Limits().grace
    idle: float = Limits().idle
    cache_bytes: int = Limits().cache_bytes
    retention: Retention = field(default_factory=Retention)
    classifier: Classifier = field(default_factory=Classifier)
    judging: LiveJudging | None = None
    push_metrics: str | None = None
    export_verdicts: str | None = None
    notify: tuple[Webhook, ...] = ()

    @property
    def collects(self) -> bool:
        return self.role in ("all", "collector")

    @property
    def classifies(self) -> bool:
        return self.role in ("all", "classifier")

    @property
    def shows(self) -> bool:
        return self.role in ("all", "console")

    @property
    def limits(self) -> Limits:
        return Limits(grace=self.grace, idle=self.idle, cache_bytes=self.cache_bytes)

    def check(self) -> None:
        if self.role in ("collector", "classifier") and not self.kafka:
            raise ServerError(f"--role {self.role} needs --kafka, through which collectors reach classifiers")
        if self.role in ("classifier", "console") and not self.database:
            raise ServerError(f"--role {self.role} needs --database, which classifiers and consoles share")
        if self.notify and self.role == "classifier" and not self.access.public_url:
            raise ServerError("--notify links to the console's pages, so --role classifier needs --public-url with it")
        self.access.check(sends=self.collects, reads=self.shows)
