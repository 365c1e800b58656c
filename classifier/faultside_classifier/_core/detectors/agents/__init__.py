"""Faults in what passes between agents."""
