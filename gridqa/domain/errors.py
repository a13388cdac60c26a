"""The one exception that users are meant to read."""


class GridqaError(Exception):
    """A failure whose message names the cause and the cure. Shown without a traceback."""
