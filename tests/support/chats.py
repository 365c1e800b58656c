"""Writes a whole conversation as a chat transcript, and classifies it."""

import json

from faultside_collector._files.formats.chat import read_chat
from faultside_collector._files.transcript import Ending, to_run
from tests.support.traces import strict, text


class Chat:
    def __init__(self, request, *, system="You run a freight depot. Work through the tools.", run_id="chat"):
        self.record = {"id": run_id, "messages": [{"role": "system", "content": system}]}
        self.messages = self.record["messages"]
        if request is not None:
            self.user(request)

    def user(self, content):
        self.messages.append({"role": "user", "content": content})
        return self

    def say(self, content):
        self.messages.append({"role": "assistant", "content": content})
        return self

    def call(self, tool, arguments, result="ok", *, error=False):
        call_id = f"call-{len(self.messages)}"
        request = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [request]})
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": text(result), "is_error": error})
        return self

    def run(self):
        transcript = read_chat(self.record)
        if self.messages[-1]["role"] == "tool":  # a story is whole, even where its last word is left out
            transcript.ending = Ending()
        return to_run(transcript)

    def verdict(self):
        return strict().verdict(self.run())


def standing(story):
    """The detectors that found a fault which the run did not get past."""
    return {finding.detector for finding in story.verdict().findings if not finding.recovered}
