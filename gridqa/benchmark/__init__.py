"""Timing gridqa on a simulated fleet of any size, beside a plain script and beside merely moving the data."""
