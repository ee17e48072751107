"""The experiments of the entity linking papers."""
