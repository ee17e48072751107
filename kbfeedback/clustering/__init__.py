"""Clustering mentions into entities: by identifier, within a canopy and across canopies."""
