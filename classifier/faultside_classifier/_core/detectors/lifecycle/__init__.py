"""Faults of the code that drives an agent."""
