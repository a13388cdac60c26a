"""What a meter measures, and how often."""

from enum import StrEnum

INTERVAL_MINUTES = (5, 10, 15, 30, 60)
DEFAULT_NOMINAL_VOLT = 230.0


class Channel(StrEnum):
    P = "p_kw"
    EXPORT = "export_kw"
    Q = "q_kvar"
    V = "v_volt"
