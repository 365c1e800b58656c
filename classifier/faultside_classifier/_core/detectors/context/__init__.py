"""Faults in what a model is shown, and in how it keeps track."""
