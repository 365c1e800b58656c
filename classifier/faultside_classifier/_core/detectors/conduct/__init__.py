"""Faults in what the model said and did."""
