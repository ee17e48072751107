"""Frozen migrations between the stored formats of a knowledge base.

No module in this package imports from the rest of `kbfeedback`, so later changes to the live code
cannot change what a migration does. A migration writes source data only; `kbfeedback.kb.upgrade`
recomputes the derived data once, after the last migration.
"""
