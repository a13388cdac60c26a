"""Read, compute, write: the work shared by the CLI and the DAGs."""
