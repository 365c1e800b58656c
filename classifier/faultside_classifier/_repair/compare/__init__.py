"""Variants of an agent, compared on the same tasks."""
