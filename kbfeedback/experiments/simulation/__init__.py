"""The feedback paper's grid of simulated episodes."""
