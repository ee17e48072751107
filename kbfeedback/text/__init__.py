"""Parsing and normalising names, words and identifiers."""
