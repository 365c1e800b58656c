"""`faultside serve`."""

import ctypes
import gc
import logging
import platform
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, get_args

import click

from faultside_classifier._oncall.delivery import Webhook
from faultside_classifier._stream import Limits
from faultside_classifier._stream.retention import Retention
from faultside_console._access import access_options
from faultside_console._inputs import Refusal, classifier_options
from faultside_console._judge_options import live_judge_options
from faultside_console._kafka_options import kafka_options
from faultside_console._server import Server, ServerError, ServerOptions
from faultside_console._server.options import Role
from faultside_console._store_options import store_options
from faultside_console._terminal import echo, safe

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_DAY, _MB, _GB = 86_400, 10**6, 10**9
_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Amount(click.FloatRange):
    """FloatRange lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if number < 1e9 else self.fail(f"{value} is not a finite number below a billion.", param, ctx)


class _WebhookUrl(click.ParamType):  # type: ignore[type-arg]  # generic only in the newest click
    name = "url"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Webhook:
        try:
            return Webhook.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class _PortOption(click.Option):
    """Kubernetes sets NAME_PORT=tcp://... for every Service, and one may well be named faultside."""

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        return None if value and value.startswith("tcp://") else value


def _port(name: str, default: int, text: str) -> _Decorator:
    kind = click.IntRange(0, 65535)
    return click.option(name, cls=_PortOption, metavar="PORT", type=kind, default=default, show_default=True, help=text)


def _amount(name: str, metavar: str, default: float, text: str, *, may_be_zero: bool = False) -> _Decorator:
    kind = _Amount(min=0, min_open=not may_be_zero)
    return click.option(name, metavar=metavar, type=kind, default=f"{default:g}", show_default=True, help=text)


@click.command("serve", context_settings={"auto_envvar_prefix": "FAULTSIDE"})
@store_options
@_port("--port", 4318, "For OTLP over HTTP, /metrics, the API and the pages. 0 takes any free port.")
@_port("--grpc-port", 4317, "For OTLP over gRPC.")
@click.option("--no-grpc", is_flag=True, help="Take OTLP over HTTP only.")
@access_options
@_amount("--grace", "SECONDS", Limits().grace, "Close a run this long after its root span.", may_be_zero=True)
@_amount("--idle", "SECONDS", Limits().idle, "Close a run that lacks spans after this much silence.")
@_amount("--retain-days", "DAYS", Retention().seconds / _DAY, "Delete runs that arrived longer ago.")
@_amount("--retain-gb", "GB", Retention().bytes / _GB, "Delete the oldest runs when the store is larger.")
@_amount("--cache-mb", "MB", Limits().cache_bytes / _MB, "Memory for the steps of open runs.", may_be_zero=True)
@click.option(
    "--role",
    type=click.Choice(get_args(Role)),
    default="all",
    show_default=True,
    help="Run one part of a deployment on Kafka and PostgreSQL.",
)
@kafka_options
@classifier_options
@click.option("--push-metrics", metavar="URL", help="Also push the metrics to this OTLP/HTTP endpoint.")
@click.option("--export-verdicts", metavar="URL", help="Send each verdict, as a span, to this OTLP/HTTP endpoint.")
@click.option(
    "--notify",
    metavar="URL",
    type=_WebhookUrl(),
    multiple=True,
    help="Post new flaws, regressions and sharp rises to this Slack or JSON webhook. May be repeated.",
)
@live_judge_options
def command(
    *, no_grpc: bool, grpc_port: int, retain_days: float, retain_gb: float, cache_mb: float, **given: Any
) -> None:
    """Receive spans, classify runs as they happen, and serve metrics and pages.

    Every option can also be set in the environment: --grpc-port is FAULTSIDE_GRPC_PORT.
    """
    options = ServerOptions(
        grpc_port=None if no_grpc else grpc_port,
        retention=Retention(seconds=retain_days * _DAY, bytes=int(retain_gb * _GB)),
        cache_bytes=int(cache_mb * _MB),
        **given,
    )
    _prepare_process()
    signals = _catch_signals()
    try:
        with Server(options) as server:
            _announce(server)
            while not signals:
                time.sleep(0.1)
                if not server.healthy:
                    raise click.ClickException("a part of the server has stopped; the log above says why")
    except ServerError as error:
        raise Refusal(str(error)) from None


def _prepare_process() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    # The worker makes many short-lived objects beside a large cache, which the collector would scan again and again.
    gc.freeze()
    gc.set_threshold(100_000, 20, 10)
    # A request gives up the interpreter lock at each step of I/O, and must win it back from the busy worker.
    sys.setswitchinterval(0.001)
    if platform.libc_ver()[0] == "glibc":
        # Each copy of a large span would get fresh pages from the kernel, which takes a quarter of a long run's CPU.
        for option, value in ((_M_MMAP_THRESHOLD, 32 * 2**20), (_M_TRIM_THRESHOLD, 64 * 2**20), (_M_ARENA_MAX, 2)):
            ctypes.CDLL(None).mallopt(option, value)


def _catch_signals() -> list[int]:
    caught: list[int] = []

    def on_signal(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once, which is safe too
        caught.append(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return caught


def _announce(server: Server) -> None:
    options = server.options
    lines = {}
    if options.collects:
        lines["OTLP/HTTP"] = f"{server.url}/v1/traces"
    if server.grpc_port:
        lines["OTLP/gRPC"] = options.access.url(server.grpc_port)
    lines["Metrics"] = f"{server.url}/metrics"
    if options.kafka and options.role != "console":
        lines["Log"] = f"Kafka topic {options.kafka.topic}"
    if options.role != "collector":
        lines["Store"] = server.store.name
    if options.notify and options.classifies:
        kinds = (f"{each.url.host} ({'Slack' if each.is_slack else 'JSON'})" for each in options.notify)
        lines["Notifies"] = ", ".join(kinds)
    role = "" if options.role == "all" else f" ({options.role})"
    details = "".join(f"\n  {name:<10} {safe(value)}" for name, value in lines.items())
    echo(f"faultside{role} is serving on {server.url}{details}")
    sys.stdout.flush()
