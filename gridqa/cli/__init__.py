"""Arguments in, a job called, an exit code out. Heavy libraries are imported inside the commands."""
