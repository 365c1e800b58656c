"""Runs the user's current code against a recorded run. docs/repair.md describes it."""

from faultside_classifier._repair.replay.block import replay
from faultside_classifier._repair.replay.differences import Divergence
from faultside_classifier._repair.replay.recorded import RecordedRun, ReplayError, load_run, load_runs
from faultside_classifier._repair.replay.result import Replayed

__all__ = ["Divergence", "RecordedRun", "ReplayError", "Replayed", "load_run", "load_runs", "replay"]
