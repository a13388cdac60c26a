"""Simulated households, low-voltage feeders and the 33-bus grid."""
