"""Ranking the likeliest errors for a curator."""
