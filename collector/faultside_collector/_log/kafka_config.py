"""kafka-python's settings for each of our clients: our defaults, then the user's, then what correctness needs."""

import difflib
import logging
import re
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from faultside_collector._log.kafka_settings import KafkaSettings
from faultside_collector._log.protocol import LogError

_COMMON = {
    "client_id": "faultside",
    "bootstrap_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
    "metadata_max_age_ms": 5000,  # or added partitions would go unseen for five minutes
}
_PRODUCER = {
    # Spans are deduplicated by id later, and without a producer id there is no state to lose in an outage.
    "enable_idempotence": False,
    "linger_ms": 5,
    "max_block_ms": 3000,
    "request_timeout_ms": 10_000,
    "max_request_size": 16 * 2**20,
}
_CONSUMER = {
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 500,
    "fetch_max_bytes": 2 * 2**20,
    "max_poll_records": 1000,
}
_FIXED = {
    "acks": -1,
    "allow_auto_create_topics": False,
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
}
_OWN_OPTIONS = {"bootstrap_servers": "--kafka", "group_id": "--kafka-group"}
_NOT_FOR_USERS = re.compile(r"(?:key|value)_(?:de)?serializer|partitioner|transactional_id|kafka_client|selector")
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"),
    "compression_type": (None, "gzip", "snappy", "lz4", "zstd"),
}
_DEFAULTS: dict[str, Any] = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
)


def check(settings: KafkaSettings) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", settings.topic):
        raise LogError(f"{settings.topic!r} cannot name a Kafka topic: use letters, digits, '.', '_' and '-'")
    for server in _servers(settings):
        if not re.fullmatch(r"(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::[0-9]{1,5})?", server):
            raise LogError(f"a Kafka broker is given as HOST:PORT, not as {server!r}")
    for name, value in settings.client.items():
        _check_setting(name, value)
    uses_sasl = settings.client.get("security_protocol", "").startswith("SASL")
    if uses_sasl != ("sasl_mechanism" in settings.client):
        raise LogError(
            "the Kafka settings sasl_mechanism and security_protocol: SASL_SSL or SASL_PLAINTEXT go together"
        )


def _check_setting(name: str, value: object) -> None:
    if name in _OWN_OPTIONS:
        raise LogError(f"the Kafka setting {name} is given by {_OWN_OPTIONS[name]}")
    if name in _FIXED or _NOT_FOR_USERS.fullmatch(name):
        raise LogError(f"the Kafka setting {name} cannot be changed: spans could be lost")
    if name not in _DEFAULTS:
        close = difflib.get_close_matches(name, _DEFAULTS, n=1)
        raise LogError(f"kafka-python has no setting {name!r}" + (f"; did you mean {close[0]}?" if close else ""))
    if name in _CHOICES and value not in _CHOICES[name]:
        raise LogError(f"the Kafka setting {name} must be one of {', '.join(filter(None, _CHOICES[name]))}")
    if isinstance(_DEFAULTS[name], bool):
        if not isinstance(value, bool):
            raise LogError(f"the Kafka setting {name} must be true or false")
    elif isinstance(_DEFAULTS[name], int) and not isinstance(value, int):
        raise LogError(f"the Kafka setting {name} must be a whole number")
    if name.startswith(("sasl_", "ssl_")) and isinstance(value, int | float) and name != "ssl_check_hostname":
        raise LogError(f"the Kafka setting {name} must be text: put it in quotes")
    if name.endswith("file") and value is not None and not Path(str(value)).is_file():
        raise LogError(f"the Kafka setting {name} names {value}, which is not a file")


def admin_config(settings: KafkaSettings) -> dict[str, Any]:
    return _config(KafkaAdminClient, settings, {})


def producer_config(settings: KafkaSettings, max_record_bytes: int) -> dict[str, Any]:
    config = _config(KafkaProducer, settings, _PRODUCER | {"batch_size": min(2**17, max_record_bytes)})
    return {"delivery_timeout_ms": config["request_timeout_ms"] + config["linger_ms"] + 5000} | config


def consumer_config(settings: KafkaSettings, *, in_group: bool) -> dict[str, Any]:
    config = _config(KafkaConsumer, settings, _CONSUMER)
    return config | ({"group_id": settings.group} if in_group else {"group_instance_id": None})


def quieten_library() -> None:
    """kafka-python logs every failed attempt of an outage, and at debug level the password. We report outages once."""
    library = logging.getLogger("kafka")
    if library.level == logging.NOTSET:
        library.setLevel(logging.CRITICAL)


def _config(client: Any, settings: KafkaSettings, defaults: dict[str, Any]) -> dict[str, Any]:
    merged = {**_COMMON, **defaults, **settings.client, **_FIXED, "bootstrap_servers": _servers(settings)}
    return {name: value for name, value in merged.items() if name in client.DEFAULT_CONFIG}


def _servers(settings: KafkaSettings) -> list[str]:
    return [server.strip() for server in settings.servers.split(",")]
