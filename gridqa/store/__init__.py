"""All access to gridqa's own Postgres schema, and the embedded server."""
