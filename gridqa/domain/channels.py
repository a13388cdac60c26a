"""What a meter measures, and how often."""

from enum import StrEnum

INTERVAL_MINUTES = (5, 10, 15, 30, 60)
DEFAULT_NOMINAL_VOLT = 230.0


class Channel(StrEnum):
    P = "p_kw"
    EXPORT = "export_kw"
    Q = "q_kvar"
    V = "v_volt"


# Wide enough for any distribution customer, so that only a feed that has changed its units or codes falls outside.
FEED_RANGE = {
    Channel.P: (-5e4, 5e4),
    Channel.EXPORT: (-5e4, 5e4),
    Channel.Q: (-5e4, 5e4),
    Channel.V: (0.0, 4e4),
}
