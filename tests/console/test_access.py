import asyncio
import base64

import click
import grpc
import httpx
import pytest
from click.testing import CliRunner
from starlette.responses import PlainTextResponse

from faultside_console._access import Access, AccessError, access_options
from faultside_console._kafka_options import kafka_options
from tests.support.certificates import self_signed

SEND, READ = "send-0123456789abcdef", "read-0123456789abcdef"
BOTH = Access(send_token=SEND, read_token=READ)
READING = [("GET", "/"), ("GET", "/metrics"), ("GET", "/api/runs/1"), ("POST", "/api/runs/1/label"), ("GET", "/new")]
SENDING = [("POST", "/v1/traces"), ("POST", "/v1/logs"), ("POST", "/api/outcomes"), ("POST", "/api/runs/a/b/outcome")]
EVERYTHING = [*READING, *SENDING, ("GET", "/healthz")]


def answers(access, requests, headers=None):
    async def ask():
        transport = httpx.ASGITransport(access.guard(PlainTextResponse("page")))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost:4318", headers=headers) as client:
            return [await client.request(method, path) for method, path in requests]

    return asyncio.run(ask())


def statuses(access, requests, headers=None):
    return {response.status_code for response in answers(access, requests, headers)}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"ada:{password}".encode()).decode()}


@pytest.mark.parametrize("present", [bearer, basic])
def test_each_token_opens_its_own_routes_only(present):
    assert statuses(BOTH, [("POST", "/api/public/otel/v1/traces")], present(SEND)) == {200}
    assert statuses(BOTH, READING, present(READ)) == statuses(BOTH, SENDING, present(SEND)) == {200}
    assert statuses(BOTH, READING, present(SEND)) == statuses(BOTH, SENDING, present(READ)) == {401}


@pytest.mark.parametrize("header", [b"", b"Bearer", READ.encode(), b"Bearer \xe9", b"Basic !", b"Bearer read-0123"])
def test_anything_else_opens_only_the_health_check(header):
    assert statuses(BOTH, READING + SENDING, {"Authorization": header}) == {401}
    assert statuses(BOTH, [("GET", "/healthz")], {"Authorization": header, "Host": "pod.internal"}) == {200}


def test_a_browser_is_asked_for_the_read_token():
    [response] = answers(BOTH, [("GET", "/")])
    assert response.headers["WWW-Authenticate"].startswith("Basic ")
    assert "read token" in response.json()["detail"]


def test_a_refused_page_is_html_and_a_refused_refresh_asks_for_nothing():
    page, api = answers(BOTH, [("GET", "/"), ("GET", "/api/runs")], {"Accept": "text/html"})
    assert [each.headers["Content-Type"].split(";")[0] for each in (page, api)] == ["text/html", "application/json"]
    assert "WWW-Authenticate" in page.headers
    [refresh] = answers(BOTH, [("GET", "/")], {"X-Requested-With": "fetch"})
    assert (refresh.status_code, "WWW-Authenticate" in refresh.headers) == (401, False)


def test_outcomes_are_never_open_while_either_token_is_set():
    only_read, only_send = Access(read_token=READ), Access(send_token=SEND)
    assert statuses(only_read, SENDING[1:]) == statuses(only_send, SENDING) == {401}
    assert statuses(only_read, SENDING[1:], bearer(READ)) == statuses(only_read, SENDING[:1]) == {200}
    assert statuses(only_send, READING) == {200}


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST.:80", "a.localhost", "127.0.0.1:1", "[::1]:1", "ours.test:1"])
def test_without_tokens_our_own_names_are_served(host):
    assert statuses(Access(allowed_hosts=("Ours.test",)), EVERYTHING, {"Host": host}) == {200}


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "127.0.0.1.other.test", "a@localhost", ""])
def test_without_tokens_other_names_are_refused(host):
    assert statuses(Access(), EVERYTHING, {"Host": host, "Origin": f"http://{host}"}) == {403}
    assert statuses(Access(allow_anonymous=True), EVERYTHING, {"Host": host}) == {403}
    assert statuses(Access(send_token=SEND), READING, {"Host": host}) == {403}
    assert statuses(BOTH, READING, {"Host": host} | bearer(READ)) == {200}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_other_sites_pages_are_refused_even_with_a_remembered_password(headers):
    assert statuses(Access(), EVERYTHING, headers) == statuses(BOTH, READING, headers | basic(READ)) == {403}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:4318"},
        {"Origin": "null", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "https://proxy.test"},
        {"Origin": "http://proxy.test:8080"},
    ],
)
def test_our_own_pages_are_served(headers):
    assert statuses(Access(allowed_hosts=("proxy.test",)), EVERYTHING, headers) == {200}


def test_a_name_given_with_a_port_admits_pages_from_that_port_only():
    for access in (Access(allowed_hosts=("proxy.test:8080",)), Access(public_url="http://proxy.test:8080/ops")):
        assert statuses(access, EVERYTHING, {"Host": "proxy.test", "Origin": "http://proxy.test:8080"}) == {200}
        assert statuses(access, EVERYTHING, {"Host": "proxy.test", "Origin": "http://proxy.test:3000"}) == {403}


@pytest.mark.parametrize("prefix", ["", "/ops/agents"])
def test_under_a_path_prefix_each_token_still_opens_its_own_routes_only(prefix):
    access = Access(send_token=SEND, read_token=READ, public_url="https://proxy.test/ops/agents")
    reading, sending = ([(method, prefix + path) for method, path in each] for each in (READING, SENDING))
    assert statuses(access, reading, bearer(READ)) == statuses(access, sending, bearer(SEND)) == {200}
    assert statuses(access, reading, bearer(SEND)) == statuses(access, sending, bearer(READ)) == {401}
    assert statuses(access, [("GET", f"{prefix}/healthz")]) == {200}


def test_a_link_from_another_site_works_and_its_form_does_not():
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    assert [each.status_code for each in answers(Access(), [("GET", "/"), ("POST", "/")], link)] == [200, 403]


def test_spans_from_a_web_page_are_refused_and_counted_on_both_transports(receivers):
    server, origin = receivers(), {"origin": "http://other.test"}
    assert httpx.post(server.url, json={}, headers=origin).json()["code"] == grpc.StatusCode.PERMISSION_DENIED.value[0]
    with grpc.insecure_channel(server.grpc_address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        assert export.future(b"", metadata=[*origin.items()]).code() is grpc.StatusCode.PERMISSION_DENIED
    assert server.refused("http", "forbidden") == server.refused("grpc", "forbidden") == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "example.test"])
def test_listening_beyond_loopback_takes_the_roles_tokens_or_consent(host):
    with pytest.raises(AccessError, match="FAULTSIDE_SEND_TOKEN and FAULTSIDE_READ_TOKEN, or pass --allow-anonymous"):
        Access(host=host).check()
    with pytest.raises(AccessError, match="token FAULTSIDE_READ_TOKEN,"):
        Access(host=host, send_token=SEND).check()
    Access(host=host, send_token=SEND).check(reads=False)
    Access(host=host, read_token=READ).check(sends=False)
    Access(host=host, allow_anonymous=True).check()


@click.command()
@access_options
@kafka_options
def command(access, kafka):
    access.check()
    click.get_current_context().obj.update(access=access, kafka=kafka)


def run(*arguments, **environment):
    given = {}
    result = CliRunner().invoke(command, [str(each) for each in arguments], obj=given, env=environment)
    assert result.exit_code == (0 if given else 2)
    return given or result.output


@pytest.mark.parametrize(
    ("arguments", "url"),
    [
        ([], "http://127.0.0.1:1"),
        (["--host", "[::1]"], "http://[::1]:1"),
        (["--host", "localhost"], "http://localhost:1"),
    ],
)
def test_loopback_is_the_default_and_needs_nothing(arguments, url):
    given = run(*arguments)
    assert (given["access"].url(1), given["kafka"]) == (url, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tokens_come_from_a_file_or_the_environment_and_are_never_shown(tmp_path, encoding):
    (tmp_path / "token").write_text(f"{SEND}\r\n", encoding=encoding)
    access = run("--send-token-file", tmp_path / "token", FAULTSIDE_READ_TOKEN=READ)["access"]
    assert access == BOTH
    assert "0123" not in repr(access)


def test_unsafe_settings_are_refused(tmp_path):
    (empty := tmp_path / "empty").touch()
    assert "at least 16" in run("--read-token-file", empty)
    assert "at least 16" in run(FAULTSIDE_SEND_TOKEN="short")
    assert "must differ" in run(FAULTSIDE_SEND_TOKEN=SEND, FAULTSIDE_READ_TOKEN=SEND)
    assert "go together" in run("--tls-cert", empty)
    assert "must be a PEM certificate" in run("--tls-cert", empty, "--tls-key", empty)
    assert "takes a host name" in run("--allow-host", "https://ours.test/")
    for url in ("ours.test/ops", "https://ours.test/a b", "https://ours.test/a/../b", "https://me@ours.test"):
        assert "looks like" in run("--public-url", url)
    assert "own paths" in run("--public-url", "https://ours.test/runs/")


@pytest.mark.service
def test_a_key_from_another_certificate_is_refused(tmp_path, tmp_path_factory):
    ours, other = self_signed(tmp_path), self_signed(tmp_path_factory.mktemp("other"))
    assert run("--tls-cert", ours.cert, "--tls-key", ours.key)["access"].url(1) == "https://127.0.0.1:1"
    assert "mismatch" in run("--tls-cert", ours.cert, "--tls-key", other.key)


def test_kafka_settings_come_from_a_file_and_the_password_is_never_shown(tmp_path):
    (config := tmp_path / "kafka.yaml").write_text("security_protocol: SASL_SSL\n")
    kafka = run("--kafka", "broker:1", "--kafka-config", config, FAULTSIDE_KAFKA_PASSWORD="hunter2")["kafka"]
    assert kafka.client == {"security_protocol": "SASL_SSL", "sasl_plain_password": "hunter2"}
    assert "hunter2" not in repr(kafka)
    assert "--kafka-config needs --kafka" in run("--kafka-config", config)
    for text, message in (("a: b\nsasl_plain_password: @hunter2", ":2: not valid YAML"), ("a=hunter2", "must hold")):
        config.write_text(text)
        output = run("--kafka", "broker:1", "--kafka-config", config)
        assert message in output
        assert "hunter2" not in output
