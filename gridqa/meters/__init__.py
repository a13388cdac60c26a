"""Validation, anomaly detection and estimation for meter readings: arrays in, arrays out."""
