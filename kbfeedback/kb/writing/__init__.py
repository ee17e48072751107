"""Changing a knowledge base within a write transaction."""
