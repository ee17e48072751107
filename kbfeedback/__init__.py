"""Author disambiguation in which users' corrections are mentions too.

The public names are imported on first use, so importing the package loads no dependency.
"""

from kbfeedback.errors import (
    ConflictError,
    DatabaseError,
    InputError,
    NotFoundError,
    PermissionDeniedError,
)
lazy from kbfeedback.api import evaluate, link, read, resolve, simulate, sweep, train
lazy from kbfeedback.experiments.simulation.strategies import register_strategy
lazy from kbfeedback.kb.knowledge_base import KnowledgeBase

__all__ = [
    "ConflictError",
    "DatabaseError",
    "InputError",
    "KnowledgeBase",
    "NotFoundError",
    "PermissionDeniedError",
    "evaluate",
    "link",
    "read",
    "register_strategy",
    "resolve",
    "simulate",
    "sweep",
    "train",
]
