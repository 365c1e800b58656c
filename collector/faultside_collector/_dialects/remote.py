"""Calls that leave the process: HTTP under the old and the new conventions, RPC and databases."""

from urllib.parse import urlsplit

from faultside_collector._dialects.common import base_fields, count_of, text_of
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._spans import KIND_SERVER, Span
from faultside_collector._steps import Error, RemoteStep, Status


def read_remote(span: Span) -> RemoteStep | None:
    if span.kind == KIND_SERVER:
        return None
    attributes = span.attributes
    host = text_of(attributes, "server.address", "net.peer.name") or ""
    if method := text_of(attributes, "http.request.method", "http.method"):
        return _http(span, method, host)
    if system := text_of(attributes, "rpc.system.name", "rpc.system"):
        method = text_of(attributes, "rpc.method") or ""
        return RemoteStep(**base_fields(span), protocol="rpc", method=method, url=span.name, host=host or system)
    if system := text_of(attributes, "db.system.name", "db.system"):
        method = text_of(attributes, "db.operation.name", "db.operation") or ""
        return RemoteStep(**base_fields(span), protocol="db", method=method, url=span.name, host=host or system)
    return None


def _http(span: Span, method: str, host: str) -> RemoteStep:
    fields = base_fields(span)
    url = text_of(span.attributes, "url.full", "http.url") or ""
    code = count_of(span.attributes, "http.response.status_code", "http.status_code")
    if code is not None and code >= 400:
        fields.update(status=Status.ERROR, error=Error(message=f"HTTP {code}", code=code))
    try:
        host = urlsplit(url).netloc.rpartition("@")[2] or host
    except ValueError:
        url = url[:200]
    return RemoteStep(**fields, method=method.upper(), url=url, host=host, code=code)


DIALECT = Dialect(
    read_remote,
    ("http.request.method", "http.method", "rpc.system.name", "rpc.system", "db.system.name", "db.system"),
    rank=Rank.REMOTE,
)
