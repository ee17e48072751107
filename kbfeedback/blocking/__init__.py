"""Blocking: choosing the mentions and names that are compared."""
