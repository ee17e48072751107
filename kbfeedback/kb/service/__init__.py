"""The use cases of the knowledge base. Each call takes its actor."""
