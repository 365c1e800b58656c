"""Reads what is sent to model providers and what they send back, in any of their formats.

The collector reads spans and files with these modules too, so they use the standard library alone.
"""
