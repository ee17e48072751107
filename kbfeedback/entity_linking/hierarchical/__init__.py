"""The hierarchical model of Wick et al. (2013), and inference in it."""
