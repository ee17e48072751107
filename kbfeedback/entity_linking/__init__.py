"""Joint entity linking and discovery: Wick et al. (2013), and Wolfe et al."""
