"""The Dirichlet-process model of Wolfe et al."""
