"""Comparing a partition with the true one."""
