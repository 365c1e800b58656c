"""Faults in what is stored and remembered."""
