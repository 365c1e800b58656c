"""A real Apache Kafka broker on loopback, from the jars that .ci/install/kafka.sh fetches."""

import base64
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from tests.support.paths import ROOT

LIBS = ROOT / ".cache" / "kafka" / "libs"
USER, PASSWORD = "faultside", "broker-test-password"

# A broker that lives for seconds starts sooner without the optimising compiler.
_JAVA = ["java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{LIBS}/*"]


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Broker:
    """One KRaft node. `with Broker(folder) as broker` starts it, or skips the test if Kafka is not installed.

    Given a PEM file with a key and its certificate, it also listens on `secure_address`, with TLS and SASL PLAIN.
    """

    def __init__(self, folder, *, pem=None):
        if not shutil.which("java") or not LIBS.is_dir():
            pytest.skip("needs Java 17 and Apache Kafka: run .ci/install/kafka.sh")
        pytest.importorskip("kafka", reason="needs the kafka extra")
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._process = None
        plain, controller, secure = free_ports(3)
        self.address = f"127.0.0.1:{plain}"
        self.secure_address = f"127.0.0.1:{secure}"
        self._config = self._folder / "server.properties"
        self._config.write_text("".join(f"{k}={v}\n" for k, v in self._settings(controller, pem).items()))
        cluster = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        subprocess.run(
            [*_JAVA, "kafka.tools.StorageTool", "format", "--standalone", "-t", cluster, "-c", self._config],
            check=True,
            capture_output=True,
        )

    def _settings(self, controller, pem):
        listeners = f"PLAINTEXT://{self.address}" + (f",SASL_SSL://{self.secure_address}" if pem else "")
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller}",
            "log.dirs": self._folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 2**21,
        }
        if pem:
            settings |= {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": pem,
                "sasl.enabled.mechanisms": "PLAIN",
                "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                    f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
                ),
            }
        return settings

    def start(self):
        output = self._folder / "broker.log"
        with output.open("wb") as sink:
            self._process = subprocess.Popen([*_JAVA, "kafka.Kafka", self._config], stdout=sink, stderr=sink)
        deadline = time.monotonic() + 180
        while b"Kafka Server started" not in output.read_bytes():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(kill=True)
                raise RuntimeError(f"Kafka did not start:\n{output.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self, *, kill=False):
        """Keeps the data and the ports for the next `start`."""
        if self._process is not None:
            self._process.kill() if kill else self._process.terminate()
            try:
                self._process.wait(60)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._process = None

    def restart(self, *, kill=False):
        self.stop(kill=kill)
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop(kill=True)
