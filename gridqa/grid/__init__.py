"""Autoencoders for grid snapshots: arrays in, arrays out."""
