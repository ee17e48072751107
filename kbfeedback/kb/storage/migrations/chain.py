"""The sequence of migrations from each released format to the current one."""

from collections.abc import Callable

import sqlalchemy as sa

from kbfeedback.kb.storage.migrations.v1_to_v3 import migrate_v1_to_v3
from kbfeedback.kb.storage.migrations.v3_to_v4 import migrate_v3_to_v4

STEPS: dict[int, tuple[int, Callable[[sa.Connection], None]]] = {
    1: (3, migrate_v1_to_v3),  # Format 2 was never released.
    3: (4, migrate_v3_to_v4),
}
"""By source format version: the target version, and the function that migrates to it."""


def migrate(connection: sa.Connection, version: int) -> None:
    """Run all steps from format `version` onwards, in the open transaction of `connection`.

    The caller updates the version in `kb_header`, and commits.
    """
    while version in STEPS:
        version, run_step = STEPS[version]
        run_step(connection)
