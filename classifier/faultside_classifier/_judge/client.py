"""One judge over HTTP: deadlines, retries, `Retry-After`, and errors in words that are safe to show."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx
from pydantic import ValidationError

from faultside._redaction import REDACTED, redact_text
from faultside_classifier._judge import wire
from faultside_classifier._judge.panel import BadJudge, Endpoint
from faultside_classifier._judge.wire import Completion, Question
from faultside_collector._model_errors import complaint_in
from faultside_collector._steps import Error

_ATTEMPTS = 4
_LONGEST_WAIT_S = 60
"""A longer `Retry-After` is handed to the caller, who has a queue to wait in."""
_LONGEST_RETRY_AFTER_S = 86_400
_MAX_REPLY_BYTES = 4 * 2**20
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


class Unavailable(Exception):
    """The judge gave no answer, for a reason that is not the run's. Asking again later may work."""

    def __init__(self, message: str, *, passing: bool = True, retry_after: float = 0, billed: bool = False) -> None:
        super().__init__(message)
        self.passing = passing
        """False where it will take a person, as with a wrong key."""
        self.retry_after = retry_after
        self.billed = billed
        """The model may have done the work, and charged for it."""


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        *,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.endpoint = endpoint
        self._clock = clock
        self._sleep = sleep
        self._limit_field = "max_tokens"
        self._quiet_until = 0.0
        try:
            self._http = _connect(endpoint)
        except (OSError, ImportError, ValueError, httpx.InvalidURL) as error:
            raise BadJudge(f"check SSL_CERT_FILE and the proxy variables: {self._said(str(error))}") from None

    async def close(self) -> None:
        await self._http.aclose()

    async def complete(self, question: Question) -> Completion:
        attempt = 0
        while True:
            attempt += 1
            await self._respect_retry_after()
            try:
                return await self._attempt(question)
            except Unavailable as error:
                if error.retry_after:
                    self._quiet_until = max(self._quiet_until, self._clock() + error.retry_after)
                # What may have been billed is not repeated here, where the budget would not see it.
                if not error.passing or error.billed or attempt == _ATTEMPTS:
                    raise
                if not error.retry_after:
                    await self._sleep(2 ** (attempt - 1) / 2)

    async def _respect_retry_after(self) -> None:
        wait = self._quiet_until - self._clock()
        if wait > _LONGEST_WAIT_S:
            raise Unavailable(f"it asked for a pause, of which {wait:.0f} s remain", retry_after=wait)
        if wait > 0:
            await self._sleep(wait)

    async def _attempt(self, question: Question) -> Completion:
        limit_field = self._limit_field
        response, body = await self._post(wire.request_body(self.endpoint, question, limit_field))
        status, text = response.status_code, body.decode(errors="replace")
        if response.is_success:
            try:
                return wire.read_completion(self.endpoint, body)
            except ValidationError:
                raise Unavailable(f"its reply is not one of the {self.endpoint.api} API: {self._said(text)}") from None
        complaint = complaint_in(Error(message=text), status)
        if complaint == "too_long":
            return Completion("too_long", self._said(text), 0)
        if status in (400, 422):
            if complaint == "filtered":
                return Completion("refused", self._said(text), 0)
            # Ollama knows only the older name for the limit, and OpenAI's reasoning models take only the newer.
            if self.endpoint.api == "openai" and limit_field == "max_tokens" and "max_completion_tokens" in text:
                self._limit_field = "max_completion_tokens"
                return await self._attempt(question)
        passing = (status in (408, 409, 429) or status >= 500) and complaint != "account"
        raise Unavailable(
            f"HTTP {status}: {self._said(text) or response.reason_phrase}",
            passing=passing and response.headers.get("x-should-retry") != "false",
            retry_after=retry_after(response.headers, self._clock()),
        )

    async def _post(self, request: object) -> tuple[httpx.Response, bytes]:
        content, body = json.dumps(request).encode(), bytearray()
        try:
            # One deadline for the whole exchange: httpx's own timeouts start afresh with every byte.
            async with (
                asyncio.timeout(self.endpoint.timeout_s),
                self._http.stream(
                    "POST", self.endpoint.url, content=content, headers={"content-type": "application/json"}
                ) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > _MAX_REPLY_BYTES:
                        raise Unavailable(f"its reply is larger than {_MAX_REPLY_BYTES >> 20} MiB", billed=True)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            where = httpx.URL(self.endpoint.url).netloc.decode()
            raise Unavailable(f"cannot connect to {where}: {self._said(str(error)) or 'timed out'}") from None
        except TimeoutError:
            raise Unavailable(f"no answer within {self.endpoint.timeout_s:g} s", billed=True) from None
        except httpx.HTTPError as error:
            raise Unavailable(f"the connection broke: {self._said(str(error)) or type(error).__name__}") from None
        return response, bytes(body)

    def _said(self, text: str) -> str:
        """The server's own message, on one short line. Some servers repeat the key in it."""
        try:
            error = json.loads(text)["error"]
            text = str(error["message"] if isinstance(error, dict) else error)
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        if self.endpoint.key:
            text = text.replace(self.endpoint.key, REDACTED)
        shown = "".join(each if each.isprintable() else " " for each in redact_text(text[:2000]))
        return " ".join(shown.split())[:300]


def is_loopback(url: str) -> bool:
    return _LOOPBACK.fullmatch(httpx.URL(url).host) is not None


def _connect(endpoint: Endpoint) -> httpx.AsyncClient:
    """Traces go only where the user sent them: after no redirect, and through no proxy to a judge on this machine."""
    direct = None
    if is_loopback(endpoint.url):
        # Loading the certificate authorities is slow, and plain HTTP has no use for them.
        direct = httpx.AsyncHTTPTransport(verify=endpoint.url.startswith("https:"))
    timeout = httpx.Timeout(None, connect=min(10, endpoint.timeout_s))
    return httpx.AsyncClient(headers=wire.headers(endpoint), timeout=timeout, transport=direct)


def retry_after(headers: httpx.Headers, now: float) -> float:
    """The seconds that the server asks us to wait; 0 if it does not say."""
    for name, read in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: _timestamp(value) - now),
    ):
        try:
            seconds: float = read(headers[name])
        except (KeyError, ValueError, OverflowError):
            continue
        return min(seconds, _LONGEST_RETRY_AFTER_S) if seconds > 0 else 0
    return 0


def _timestamp(http_date: str) -> float:
    when = parsedate_to_datetime(http_date)
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
