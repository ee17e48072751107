"""Inference on many workers (Wick et al., section 4)."""
