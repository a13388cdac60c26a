"""Voltage prediction per feeder, and voltage as a witness: arrays in, arrays out."""
