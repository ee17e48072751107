"""Mentions as attribute arrays, and the features of a pair of entities."""
