"""Calls that leave the process: HTTP under the old and the new conventions, RPC and databases."""

import re
from urllib.parse import urlsplit

from faultside_collector._dialects.common import base_fields, count_of, text_of
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._spans import KIND_SERVER, Span
from faultside_collector._steps import Error, RemoteStep, Status

_FIRST_WORD = re.compile(r"(?:[\s(]|/\*.*?\*/|--[^\n]*\n)*+(\w+)", re.DOTALL)
_WRITE = re.compile(r"\b(?:INSERT\s+INTO|DELETE\s+FROM|MERGE\s+INTO|UPDATE\s+\S{1,200}\s+SET)\b", re.IGNORECASE)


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
        return RemoteStep(**base_fields(span), protocol="db", method=_verb(span), url=span.name, host=host or system)
    return None


def _verb(span: Span) -> str:
    """What a statement does. One that starts `WITH` is told by the write in it, if it has one."""
    statement = text_of(span.attributes, "db.query.text", "db.statement", "db.query.summary") or ""
    named = text_of(span.attributes, "db.operation.name", "db.operation") or statement[:2000]
    first = _FIRST_WORD.match(named)
    verb = first[1].upper() if first else ""
    if verb != "WITH":
        return verb
    write = _WRITE.search(statement)
    return write[0].split()[0].upper() if write else "SELECT"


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
