"""Faults of providers and other remote services."""
