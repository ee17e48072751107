"""The feedback paper's model, and its online grafting (OG) algorithm."""
