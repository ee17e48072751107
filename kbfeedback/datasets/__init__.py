"""Labelled data sets: their sources, their readers, and synthetic data."""
