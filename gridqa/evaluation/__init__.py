"""Fault injection, metrics and the papers' experiments."""
