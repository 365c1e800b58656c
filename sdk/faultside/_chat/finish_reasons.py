"""Why a reply ended, in one vocabulary for all providers."""

_WORDS = {
    "stop": "end_turn stop_sequence eos eos_token complete completed",
    "tool_call": "tool_calls tool_use function_call",
    "length": "max_tokens max_output_tokens model_length model_context_window_exceeded",
    "content_filter": "refusal content_filtered guardrail_intervened safety recitation language blocklist spii "
    "prohibited_content image_safety image_prohibited_content image_recitation model_armor jailbreak error_toxic",
    "error": "failed server_timeout network_error insufficient_system_resource",
    "malformed_call": "malformed_function_call unexpected_tool_call malformed_tool_use malformed_model_output "
    "schema_enforcement_failed",
    # The provider waits to be asked to go on.
    "paused": "pause_turn compaction",
    # The reply will be made later, and fetched by another request.
    "queued": "in_progress",
    # A stream ran out before the provider had said why.
    "unfinished": "",
}
_REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}
_NONE = ("", "none", "null", "unspecified", "finish_reason_unspecified")
CONVENTIONAL = ("stop", "tool_call", "length", "content_filter", "error")
"""Those that the GenAI conventions have."""


def finish_reason(value: object) -> str | None:
    """One of the keys of the table, or else the provider's own word in lower case."""
    if isinstance(value, list | tuple):
        value = value[0] if value else None
    if not isinstance(value, str):
        return None
    word = value.lower().removeprefix("finishreason.").replace("-", "_")
    return None if word in _NONE else _REASONS.get(word, word)
