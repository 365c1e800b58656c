"""Who may send and who may read: the address, the two tokens, TLS, and the checks that keep web pages out."""

import base64
import functools
import hmac
import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from faultside_collector._receivers.http import PATHS, refusal_response
from faultside_collector._receivers.refusal import Reason, RefusedError
from faultside_console._web.render import REFUSAL_HEADERS, refusal_page

SEND_TOKEN_VARIABLE = "FAULTSIDE_SEND_TOKEN"
READ_TOKEN_VARIABLE = "FAULTSIDE_READ_TOKEN"

_SHORTEST_TOKEN = 16
_TOKEN = re.compile(r"[!-~]+")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::([0-9]{1,5}))?")
_PUBLIC_URL = re.compile(r"https?://([^/]+)((?:/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)*)")
_OUTCOME_PATH = re.compile(r"/v1/logs/?|/api/outcomes|/api/runs/.+/outcome")
# As a prefix, one of these could not be told from a request that lacks the prefix.
_OWN_PATHS = ("/api", "/v1", "/runs", "/flaws", "/conversations", "/static", "/runbook", "/metrics", "/healthz")
_EVERY_ADDRESS = ("0.0.0.0", "::")


class AccessError(click.UsageError):
    """The access settings are unsafe, or cannot work."""


@dataclass(frozen=True, kw_only=True)
class Access:
    host: str = "127.0.0.1"
    send_token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allowed_hosts: tuple[str, ...] = ()
    public_url: str | None = None
    """Where people reach the pages through a proxy, with no slash at its end."""
    allow_anonymous: bool = False

    def check(self, *, sends: bool = True, reads: bool = True) -> None:
        """Raises AccessError unless a server that takes spans (`sends`) or shows runs (`reads`) may start like this."""
        for role, token in (("send", self.send_token), ("read", self.read_token)):
            if token is not None and (len(token) < _SHORTEST_TOKEN or not _TOKEN.fullmatch(token)):
                raise AccessError(
                    f"the {role} token must be at least {_SHORTEST_TOKEN} ASCII characters, without spaces. "
                    "Make one with: python -c 'import secrets; print(secrets.token_hex())'"
                )
        if self.send_token is not None and self.send_token == self.read_token:
            raise AccessError("the send token and the read token must differ, or every agent could read every run")
        needed = ((SEND_TOKEN_VARIABLE, sends, self.send_token), (READ_TOKEN_VARIABLE, reads, self.read_token))
        missing = [variable for variable, is_needed, token in needed if is_needed and token is None]
        if missing and not self.is_loopback and not self.allow_anonymous:
            raise AccessError(
                f"--host {self.host} lets other machines in. Set the token{'s' * (len(missing) - 1)} "
                f"{' and '.join(missing)}, or pass --allow-anonymous to serve anyone who can connect."
            )
        for name in self.allowed_hosts:
            if _host_of(name) is None:
                raise AccessError(f"--allow-host takes a host name such as faultside.example.com, not {name!r}")
        authority, prefix = self._public()
        if self.public_url is not None and _host_of(authority) is None:
            raise AccessError(f"--public-url looks like https://example.com/faultside, not like {self.public_url!r}")
        if prefix in _OWN_PATHS:
            raise AccessError(
                f"{prefix} is one of faultside's own paths; give --public-url another, such as /faultside"
            )
        self._check_tls()

    @property
    def is_loopback(self) -> bool:
        address = _address(self.host)
        return address.is_loopback if address else self.host.lower() == "localhost"

    def url(self, port: int) -> str:
        """Where a browser on this machine finds the server."""
        host = "localhost" if self.host in _EVERY_ADDRESS else f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls_cert else 'http'}://{host}:{port}"

    def may_send(self, authorization: str | None) -> bool:
        return self.send_token is None or _presents(authorization, self.send_token)

    def tls_pair(self) -> tuple[bytes, bytes] | None:
        return (self.tls_cert.read_bytes(), self.tls_key.read_bytes()) if self.tls_cert and self.tls_key else None

    def uvicorn_options(self) -> dict[str, Any]:
        return {"ssl_certfile": str(self.tls_cert), "ssl_keyfile": str(self.tls_key)} if self.tls_cert else {}

    def guard(self, app: ASGIApp, on_refused: Callable[[str], None] | None = None) -> ASGIApp:
        """Wraps the whole application. `on_refused` is told the reason each time that spans are turned away."""
        authority, prefix = self._public()
        guard = _Guard(self, app, (*self.allowed_hosts, *filter(None, [authority])), on_refused)
        return _under(prefix, guard) if prefix else guard

    def _public(self) -> tuple[str, str]:
        match = _PUBLIC_URL.fullmatch(self.public_url or "")
        return (match[1], match[2]) if match else ("", "")

    def _check_tls(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise AccessError("--tls-cert and --tls-key go together")
        if self.tls_cert is None:
            return
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password=lambda: b"")
        except OSError as error:
            raise AccessError(
                f"{self.tls_cert} and {self.tls_key} must be a PEM certificate and its unencrypted key: {error}"
            ) from None


def _under(prefix: str, app: ASGIApp) -> ASGIApp:
    """A proxy may pass the prefix on or strip it, and exporters and scrapes may come without one. All look the same."""

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            missing = "" if f"{scope['path']}/".startswith(f"{prefix}/") else prefix
            path, raw = missing + scope["path"], missing.encode() + scope["raw_path"]
            end = "/" if path == prefix else ""
            scope = {**scope, "root_path": prefix, "path": path + end, "raw_path": raw + end.encode()}
        await app(scope, receive, send)

    return prefixed


class _Guard:
    def __init__(
        self, access: Access, app: ASGIApp, authorities: Sequence[str], on_refused: Callable[[str], None] | None
    ) -> None:
        self._access = access
        self._app = app
        self._on_refused = on_refused
        self._names = {_host_of(each) for each in authorities}
        self._origins = {_split(each) for each in authorities}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
            try:
                self._check(scope.get("method", "CONNECT"), path, headers)
            except RefusedError as refusal:
                app = _refusal(path, headers, refusal)
                if self._on_refused and _is_otlp(path) and scope.get("method") == "POST":
                    self._on_refused(refusal.reason)
        await app(scope, receive, send)

    def _check(self, method: str, path: str, headers: Headers) -> None:
        role, token = self._token_for(method, path)
        if not self._is_first_party(method, headers):
            raise RefusedError(Reason.FORBIDDEN, "other sites' pages may not use this server")
        if token is None:
            # A page can point its own name at this address (DNS rebinding), and so pass for first party.
            if not self._is_own_host(headers.get("host")):
                raise RefusedError(Reason.FORBIDDEN, "unknown Host: start the server with --allow-host, or with tokens")
        elif role and not _presents(headers.get("authorization"), token):
            hint = "; in a browser, give it as the password" if role == "read" else ""
            raise RefusedError(Reason.UNAUTHENTICATED, f"this needs the {role} token, as `Authorization: Bearer`{hint}")

    def _token_for(self, method: str, path: str) -> tuple[str | None, str | None]:
        """Which token a request must show. Probes show none, but come by any name wherever tokens are in use."""
        send, read = self._access.send_token, self._access.read_token
        if path == "/healthz":
            return None, send or read
        if (_is_otlp(path) and not _OUTCOME_PATH.fullmatch(path)) or (
            send and method == "POST" and _OUTCOME_PATH.fullmatch(path)
        ):
            return "send", send
        return "read", read

    def _is_own_host(self, header: str | None) -> bool:
        if header is None:
            return True  # HTTP/1.0, as from a load balancer's probe; never a browser
        host = _host_of(header)
        if host is None:
            return False
        is_local = host == "localhost" or host.endswith(".localhost")
        return is_local or _address(host) is not None or host in self._names or host == self._access.host.lower()

    def _is_first_party(self, method: str, headers: Headers) -> bool:
        """Checked with tokens too, since a browser attaches a remembered password to any page's requests."""
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if site in ("cross-site", "same-site"):
            # Following a link from an alert or a dashboard shows the page to the person, not to the other site.
            is_link = headers.get("sec-fetch-mode") == "navigate" and headers.get("sec-fetch-dest") == "document"
            return method == "GET" and is_link
        if origin is None or site == "same-origin":
            return True
        authority = origin.lower().partition("://")[2]
        if authority and authority == headers.get("host", "").lower():
            return True
        # Over plain HTTP browsers send no Sec-Fetch-Site, and most proxies change Host or drop its port.
        host, port = _split(authority)
        return host is not None and bool({(host, port), (host, None)} & self._origins)


def _refusal(path: str, headers: Headers, refusal: RefusedError) -> Response:
    if _is_otlp(path):
        response, challenge = refusal_response(headers, refusal), "Bearer"
    elif "text/html" in headers.get("accept", "") and not path.startswith("/api/"):
        page = refusal_page(refusal.http_status, str(refusal))
        response, challenge = HTMLResponse(page, refusal.http_status, REFUSAL_HEADERS), "Basic"
    else:
        response, challenge = JSONResponse({"detail": str(refusal)}, refusal.http_status), "Basic"
    # A page's own refresh is not challenged, or the browser would ask for the password every few seconds.
    if refusal.reason is Reason.UNAUTHENTICATED and "x-requested-with" not in headers:
        response.headers["WWW-Authenticate"] = f'{challenge} realm="faultside"'
    return response


def _is_otlp(path: str) -> bool:
    return path.removesuffix("/") in PATHS


def _presents(authorization: str | None, token: str) -> bool:
    scheme, _, value = (authorization or "").strip().partition(" ")
    shown = value.strip().encode(errors="replace")
    if scheme.lower() == "basic":
        try:
            shown = base64.b64decode(shown).partition(b":")[2]
        except ValueError:
            return False
    return scheme.lower() in ("basic", "bearer") and hmac.compare_digest(shown, token.encode())


def _split(authority: str) -> tuple[str | None, str | None]:
    """The host and the port. Browsers leave out the usual ports."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2], None if match[3] in ("80", "443") else match[3]) if match else (None, None)


def _host_of(authority: str) -> str | None:
    return _split(authority)[0]


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option(
        "--host",
        metavar="H",
        default=Access.host,
        show_default=True,
        help="Address to listen on. Any but loopback needs tokens, or --allow-anonymous.",
    ),
    click.option("--send-token-file", type=_FILE, help=f"Holds the token for sending. Or set {SEND_TOKEN_VARIABLE}."),
    click.option("--read-token-file", type=_FILE, help=f"Holds the token for reading. Or set {READ_TOKEN_VARIABLE}."),
    click.option("--tls-cert", type=_FILE, help="Serve HTTP and gRPC over TLS with this PEM certificate chain."),
    click.option("--tls-key", type=_FILE, help="The certificate's PEM key."),
    click.option("--allow-host", metavar="NAME", multiple=True, help="A name that clients use for this server."),
    click.option("--public-url", metavar="URL", help="Where people reach the pages through a proxy, with any path."),
    click.option("--allow-anonymous", is_flag=True, help="Listen beyond loopback even where a token is not set."),
)


def access_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the parameter `access: Access`. No option takes a token itself, which `ps` would show."""

    @functools.wraps(command)
    def with_access(*args: Any, **options: Any) -> Any:
        access = Access(
            host=options.pop("host").strip("[]"),
            send_token=_read_token(options.pop("send_token_file"), SEND_TOKEN_VARIABLE),
            read_token=_read_token(options.pop("read_token_file"), READ_TOKEN_VARIABLE),
            tls_cert=options.pop("tls_cert"),
            tls_key=options.pop("tls_key"),
            allowed_hosts=options.pop("allow_host"),
            public_url=(options.pop("public_url") or "").rstrip("/") or None,
            allow_anonymous=options.pop("allow_anonymous"),
        )
        return command(*args, access=access, **options)

    for option in reversed(_OPTIONS):
        option(with_access)
    return with_access


def _read_token(path: Path | None, variable: str) -> str | None:
    if path is None:
        return os.environ.get(variable, "").strip() or None
    try:
        data = path.read_bytes()
    except OSError as error:
        raise AccessError(f"cannot read the token in {path}: {error.strerror}") from None
    # PowerShell's `>` writes UTF-16.
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace").strip()
