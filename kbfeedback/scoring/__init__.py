"""Scoring a pair of entities: the boosted trees, the rules and the model file."""
