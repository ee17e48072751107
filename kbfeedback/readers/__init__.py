"""Readers that turn input files, data frames and lists of dicts into papers and mentions."""
