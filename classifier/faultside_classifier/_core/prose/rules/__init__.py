"""Rules given in prose that a call can be checked against."""
