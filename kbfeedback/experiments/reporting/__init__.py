"""Statistics, tables and plots of the experiments."""
