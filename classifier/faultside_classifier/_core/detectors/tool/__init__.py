"""Faults on the way from a model to a tool, and back."""
