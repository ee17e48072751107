"""The stream experiment: a fallible user submits feedback while papers keep arriving.

This experiment is not in the paper.
"""
