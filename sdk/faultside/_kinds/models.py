"""Model calls."""

import contextlib
import json
from typing import Any, ClassVar

from opentelemetry import trace

from faultside import _attributes as attr
from faultside import _facts, _shapes
from faultside._chat.encoding import encode_message, encode_tools
from faultside._chat.finish_reasons import CONVENTIONAL, finish_reason
from faultside._chat.history import encode_history
from faultside._chat.messages import Message
from faultside._chat.parts import Part
from faultside._chat.replies import Reply, read_reply
from faultside._chat.requests import is_request, read_request
from faultside._chat.streamed import StreamedReply
from faultside._content import label
from faultside._failures import Failure, returned
from faultside._recording import Recording, Yields
from faultside._state import UsageError, report, settings
from faultside._streams import follow_stream
from faultside._target import Target
from faultside._values import Copier, response_body, to_json

_CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
_WHEN_COVERED = {
    attr.INPUT_TOKENS: attr.COVERED_INPUT_TOKENS,
    attr.OUTPUT_TOKENS: attr.COVERED_OUTPUT_TOKENS,
    attr.CACHED_TOKENS: attr.COVERED_CACHED_TOKENS,
    _CACHE_WRITE_TOKENS: "faultside.llm.cache_write_tokens",
}
_FOREIGN_USAGE = (attr.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_MAX_SPANS_BENEATH = 32
_VALUES_PER_REPLY = 8


class ModelCall(Recording):
    kind = "llm"
    edge = "model-context"
    callee_kind = "model"
    operation = "chat"
    span_kind = trace.SpanKind.CLIENT
    facts = frozenset({"model", "tools", "input_tokens", "output_tokens", "cost_usd"})
    text_keys: ClassVar = {attr.INPUT: attr.INPUT_MESSAGES, attr.OUTPUT: attr.OUTPUT_MESSAGES}

    beneath: tuple[Any, ...] = ()
    """Spans started during the call. One of them may be another instrumentor's record of it."""
    client_streams = False
    """It returned a provider's own stream, rather than the app's generator over one."""

    @classmethod
    def declare(cls, name: str, target: Target | None, options: dict[str, Any]) -> dict[str, Any]:
        prices = options.pop("prices")
        if prices is not None and not (
            isinstance(prices, tuple | list)
            and len(prices) in (2, 3, 4)
            and all(isinstance(price, int | float) and price >= 0 for price in prices)
        ):
            raise UsageError("prices must be (input, output[, cached[, cache write]]), in USD per million tokens")
        return {}

    def opened(self) -> None:
        if isinstance(self.parent, ModelCall):
            self.parent.saw(self.span)

    def saw(self, span: object) -> None:
        self.beneath = (*self.beneath[1 - _MAX_SPANS_BENEATH :], span)

    def begin(self, arguments: dict[str, Any]) -> None:
        # A function may take the whole request as one argument.
        requests = (value for value in arguments.values() if is_request(value))
        self._request({**arguments, **next(requests, {})})

    def record_input(self, value: object) -> None:
        self._request(value if isinstance(value, dict) and "role" not in value else {"messages": value})

    def record_tools(self, tools: object) -> None:
        if (definitions := encode_tools(tools)) is not None:
            self.attributes[attr.TOOL_DEFINITIONS] = definitions

    def _request(self, arguments: dict[str, Any]) -> None:
        request = read_request(arguments)
        if isinstance(request.model, str):
            self.attributes[attr.REQUEST_MODEL] = label(request.model)
        if request.max_tokens:
            self.attributes[attr.MAX_TOKENS] = _facts.count(request.max_tokens)
        if request.continues:
            self.attributes[attr.CONTINUES] = True
        self.record_tools(request.tools)
        if request.messages is None:
            return
        self.attributes[attr.INPUT_MESSAGES], left_out = encode_history(request.messages, self.run)
        self.attributes.pop(attr.INPUT + attr.CUT, None)
        if left_out or not request.whole:
            self.attributes[attr.INPUT + attr.CUT] = True

    def record_output(self, value: object, *, cut: bool = False) -> None:
        name = self.attributes[attr.OUTPUT + attr.TYPE] = _shapes.class_name(value)
        if settings.capture_content and attr.STREAM not in self.attributes and not _shapes.is_written_from_parts(name):
            self.put(attr.RAW, value)
        if type(value).__name__ == "Response" and hasattr(value, "status_code"):
            self._http_reply(value)
        else:
            self._read_reply(value)

    def _read_reply(self, value: object) -> None:
        reply = read_reply(value)
        is_bedrocks = isinstance(value, dict) and "ResponseMetadata" in value
        if reply.parts is None and not reply.finish_reason and value is not None and not is_bedrocks:
            reply.parts = [Part("text", value)]  # Structured output.
        self.replied(reply)

    def _http_reply(self, response: object) -> None:
        if failure := returned(response):
            self.failure = failure
            self.attributes[attr.ERROR_RETURNED] = True
        elif body := response_body(response):
            with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError):
                self._read_reply(json.loads(body))

    def replied(self, reply: Reply) -> None:
        if reply.parts is not None:
            text = encode_message(Message("assistant", reply.parts), self.run, cut=reply.cut)
            if len(text) <= _VALUES_PER_REPLY * settings.max_value_bytes:
                self.attributes[attr.OUTPUT_MESSAGES] = f"[{text}]"
        reason = finish_reason(reply.finish_reason)
        learned = {
            attr.FINISH_REASONS: reason and [reason if reason in CONVENTIONAL else label(reply.finish_reason)],
            attr.RESPONSE_MODEL: reply.model and label(reply.model),
            attr.RESPONSE_ID: reply.id and label(reply.id),
            attr.PROVIDER: reply.provider,
            attr.INPUT_TOKENS: reply.usage.input_tokens,
            attr.OUTPUT_TOKENS: reply.usage.output_tokens,
            attr.CACHED_TOKENS: reply.usage.cached_tokens,
            _CACHE_WRITE_TOKENS: reply.usage.cache_write_tokens or None,
            attr.COST: reply.usage.cost_usd,
        }
        for key, value in learned.items():
            if value is not None and self.known(key) is None:
                self.attributes[key] = value
        if reply.error:
            self.failure = Failure("provider_error", to_json(Copier(2_000).copy(reply.error)))
            self.attributes[attr.ERROR_RETURNED] = True

    def raised(self, error: BaseException) -> None:
        super().raised(error)
        # Handlers look into the provider's response, which the message need not quote.
        if settings.capture_content and response_body(response := vars(error).get("response")):
            self.put(attr.RAW, response)

    def collector(self) -> Yields:
        self.attributes[attr.STREAM] = _shapes.YIELDED
        return _Chunks(self)

    def follow(self, result: Any) -> Any:
        try:
            self.client_streams = type(result).__module__.partition(".")[0] in ("openai", "anthropic")
            if self.live and not self.has_output and (stream := follow_stream(self, result)) is not None:
                self.attributes[attr.STREAM] = _shapes.class_name(result)
                return stream
        except Exception as error:
            report(error)
        return super().follow(result)

    def finish(self) -> None:
        attributes = self.attributes
        if model := self.known(attr.REQUEST_MODEL) or attributes.get(attr.RESPONSE_MODEL):
            self.span.update_name(f"chat {model}")
            if self.plan.options["name"] is None:
                attributes[attr.CALLEE_NAME] = model
        if (prices := self.plan.options["prices"]) and attr.INPUT_TOKENS in attributes:
            cached = attributes.get(attr.CACHED_TOKENS, 0) if len(prices) > 2 else 0
            written = attributes.get(_CACHE_WRITE_TOKENS, 0) if len(prices) > 3 else 0
            fresh = attributes[attr.INPUT_TOKENS] - cached - written
            tokens = (fresh, attributes.get(attr.OUTPUT_TOKENS, 0), cached, written)
            attributes.setdefault(attr.COST, sum(n * price for n, price in zip(tokens, prices, strict=False)) / 1e6)
        if any(key in (getattr(span, "attributes", None) or ()) for span in self.beneath for key in _FOREIGN_USAGE):
            # Backends add up gen_ai.usage.* over all spans.
            for key in _WHEN_COVERED.keys() & attributes.keys():
                attributes[_WHEN_COVERED[key]] = attributes.pop(key)
        self.beneath = ()


class _Chunks(Yields):
    def __init__(self, call: ModelCall) -> None:
        self._model_call = call
        self._stream = StreamedReply()
        self._unfiltered = call.client_streams

    def add(self, item: object) -> None:
        if attr.OUTPUT + attr.TYPE not in self._model_call.attributes:
            self._model_call.attributes[attr.OUTPUT + attr.TYPE] = _shapes.chunk_name(item)
        self._stream.add(item)

    def deliver(self, *, complete: bool) -> None:
        self._model_call.replied(self._stream.reply(complete=complete, unfiltered=self._unfiltered))
