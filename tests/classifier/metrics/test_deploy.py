"""The deployment files, as far as they can be checked without a container engine."""

import json
import os
import re
import shutil
import stat
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from faultside_collector._log.kafka_settings import KafkaSettings
from faultside_console._commands.serve import command as serve
from tests.classifier.metrics import monitoring
from tests.classifier.metrics.monitoring import DEPLOY, ROOT

CHART = DEPLOY / "helm/faultside"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SCALED = {
    "kafka": {"brokers": "a:9092,b:9092", "config": {"security_protocol": "SASL_SSL"}, "passwordSecret": "kafka"},
    "database": {"existingSecret": "database"},
    "tokens": {"existingSecret": "mine"},
    "notify": {"existingSecret": "slack"},
    "publicUrl": "https://example.com/faultside",
    "settings": 'sla_seconds = 30\n# "quoted"\n',
    "extraArgs": ["--retain-days=7"],
    "nodeSelector": {"pool": "monitoring"},
    "image": {"pullSecrets": [{"name": "registry"}]},
}


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def test_the_image_is_built_from_all_that_the_wheel_needs_and_runs_as_a_user():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copied = {name for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.M) for name in line.split()}
    packages = {path.split("/")[0] for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]}
    assert copied >= {"pyproject.toml", PROJECT["project"]["readme"], *packages}
    assert copied == set(re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    assert re.findall(r"^USER (.*)", dockerfile, re.M) == ["10001:10001"]
    variables = dict(re.findall(r"FAULTSIDE_(\w+)=(\S+)", dockerfile))
    assert {name.lower() for name in variables} <= {option.name for option in serve.params}


@pytest.fixture
def env_file(tmp_path):
    shutil.copy(DEPLOY / "make-env.sh", tmp_path)
    subprocess.run([tmp_path / "make-env.sh"], check=True)
    return tmp_path / ".env"


def test_passwords_are_random_private_and_never_overwritten(env_file):
    text = env_file.read_text()
    assert len(set(re.findall(r"^\w+=([0-9a-f]{48})$", text, re.M))) == 4
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600
    subprocess.run([env_file.parent / "make-env.sh"], check=True)
    assert env_file.read_text() == text


def compose(env_file, **variables):
    args = ("--file", DEPLOY / "compose.yaml", "--env-file", env_file, "config", "--format", "json")
    return json.loads(monitoring.run("docker-compose", *args, env=variables))["services"]


@pytest.mark.service
def test_compose_has_no_default_passwords():
    with pytest.raises(AssertionError, match=r"run \./make-env\.sh first"):
        compose(os.devnull)


@pytest.mark.service
def test_compose_runs_one_server_unless_the_profile_is_on(env_file):
    plain, scaled = compose(env_file), compose(env_file, COMPOSE_PROFILES="scale")
    assert plain.keys() == {"faultside", "traffic", "prometheus", "alertmanager", "grafana"}
    assert scaled.keys() - plain.keys() == {"kafka", "postgres", "classifier"}
    assert plain["faultside"]["environment"]["FAULTSIDE_KAFKA"] == ""
    assert compose(env_file, FAULTSIDE_NOTIFY="http://hook")["faultside"]["environment"]["FAULTSIDE_NOTIFY"]
    (scraped,) = load("prometheus/prometheus.yml")["scrape_configs"][0]["dns_sd_configs"][0]["names"]
    for server in (scaled["faultside"], scaled["classifier"]):
        assert server["environment"]["FAULTSIDE_KAFKA"] == "kafka:9092"
        assert scaled["postgres"]["environment"]["POSTGRES_PASSWORD"] in server["environment"]["FAULTSIDE_DATABASE"]
        assert scraped in server["networks"]["default"]["aliases"]
    assert {port["host_ip"] for each in scaled.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for each in scaled.values() for mount in each.get("volumes", ()) if mount["type"] == "bind"]
    assert all(os.path.exists(mount["source"]) and mount["read_only"] for mount in mounts)


@pytest.mark.service
def test_the_prometheus_config():
    monitoring.run("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")


@pytest.mark.service
@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("severity=page owner=harness", "pager"),
        *(
            (f"severity=ticket owner={owner}", f"{owner}-tickets")
            for owner in ("harness", "model", "environment", "faultside")
        ),
    ],
)
def test_alerts_are_routed_by_label(labels, receiver):
    config = f"--config.file={DEPLOY / 'alertmanager/alertmanager.yml'}"
    assert monitoring.run("amtool", "config", "routes", "test", config, *labels.split()).strip() == receiver


def rendered(tmp_path, values):
    (tmp_path / "values.json").write_text(json.dumps(values))
    options = (CHART, "--values", tmp_path / "values.json")
    monitoring.run("helm", "lint", "--strict", *options)
    return list(filter(None, yaml.safe_load_all(monitoring.run("helm", "template", "prod", *options))))


@pytest.mark.service
@pytest.mark.parametrize(("values", "roles"), [({}, ["all"]), (SCALED, ["collector", "classifier", "console"])])
def test_the_chart_is_valid_and_starts_serve_with_options_that_it_takes(tmp_path, values, roles):
    resources = rendered(tmp_path, values)
    for resource in resources:
        kubernetes_validate.validate(resource, "1.33", strict=True)
    (config,) = (each["data"] for each in resources if each["kind"] == "ConfigMap")
    assert config["settings.toml"] == values.get("settings", "")
    for name, text in config.items():
        (tmp_path / name).write_text(text)
    pods = [each["spec"]["template"] for each in resources if each["kind"] in ("StatefulSet", "Deployment")]
    services = [each["spec"] for each in resources if each["kind"] == "Service"]
    for pod, service, role in zip(pods, services, roles, strict=True):
        (container,) = pod["spec"]["containers"]
        args = [arg.replace("/etc/faultside", str(tmp_path)) for arg in container["args"]]
        assert serve.make_context(args[0], args[1:]).params["role"] == role
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= container.keys()
        assert all("secretKeyRef" in variable["valueFrom"] for variable in container["env"])
        assert ("FAULTSIDE_NOTIFY" in {variable["name"] for variable in container["env"]}) == (role == "classifier")
        assert service["selector"].items() <= pod["metadata"]["labels"].items()


@pytest.mark.service
def test_the_chart_makes_new_tokens_and_scrapes_with_one_without_losing_the_service_label(tmp_path):
    first, second = (
        {each["kind"]: each for each in rendered(tmp_path, {"serviceMonitor": {"enabled": True}})} for _ in range(2)
    )
    assert len({*first["Secret"]["data"].values(), *second["Secret"]["data"].values()}) == 4
    monitor = first["ServiceMonitor"]["spec"]
    (endpoint,) = monitor["endpoints"]
    assert endpoint["honorLabels"] is True
    assert endpoint["authorization"]["credentials"] == {
        "name": first["Secret"]["metadata"]["name"],
        "key": "read-token",
    }
    assert monitor["selector"]["matchLabels"].items() <= first["Service"]["metadata"]["labels"].items()


@pytest.mark.service
def test_the_chart_refuses_kafka_without_a_database(tmp_path):
    with pytest.raises(AssertionError, match=r"needs database\.existingSecret"):
        rendered(tmp_path, {"kafka": {"brokers": "a:9092"}})


def test_the_chart_is_for_this_version():
    assert load("helm/faultside/Chart.yaml")["appVersion"] == PROJECT["project"]["version"]


@pytest.mark.parametrize("name", ["to-faultside", "to-kafka"])
def test_a_collector_config_uses_just_the_components_that_it_defines(name):
    config = load(f"otelcol/{name}.yaml")
    pipelines = config["service"]["pipelines"]
    assert list(pipelines) == ["traces/faultside", "logs/faultside"]
    for part in ("receivers", "processors", "exporters"):
        assert {name for pipeline in pipelines.values() for name in pipeline[part]} == config[part].keys()


def test_every_file_names_the_servers_default_topic():
    exporter = load("otelcol/to-kafka.yaml")["exporters"]["kafka/faultside"]
    assert exporter["logs"] == exporter["traces"]
    assert exporter["traces"]["topic"] == load("helm/faultside/values.yaml")["kafka"]["topic"] == KafkaSettings.topic
