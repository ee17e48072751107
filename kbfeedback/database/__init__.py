"""The database layer that the knowledge base and the linker share."""
