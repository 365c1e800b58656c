"""Runs from the files that people have. The format is told by content, record by record."""

from faultside_collector._files.problems import Problem
from faultside_collector._files.reader import Again, Reading, Tally, read_runs

__all__ = ["Again", "Problem", "Reading", "Tally", "read_runs"]
