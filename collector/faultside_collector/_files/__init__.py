"""Runs from the files that people have. The format is told by content, record by record."""

from faultside_collector._files.problems import Problem
from faultside_collector._files.reader import Again, Reading, read_runs
from faultside_collector._files.tally import Tally

__all__ = ["Again", "Problem", "Reading", "Tally", "read_runs"]
