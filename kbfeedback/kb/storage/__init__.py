"""The stored representation of a knowledge base."""
