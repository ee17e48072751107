"""Read-only queries on a snapshot."""
