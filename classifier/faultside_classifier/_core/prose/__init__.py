"""Guesses from wording: what people and models wrote, and what tools are called.

Every function here reads a bounded part of its text, or runs in linear time.
"""
