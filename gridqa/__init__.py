"""Data quality for smart-meter readings and grid snapshots."""
