from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbfeedback.evaluation.metrics import ContingencyTable


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12))
def test_metrics_match_their_definitions(labels):
    """Each item of `labels` is one mention's `(inferred, true)` label."""
    table = ContingencyTable(*np.array(labels).T)
    pair_matches = [(a[0] == b[0], a[1] == b[1]) for a, b in combinations(labels, 2)]
    for side in (0, 1):  # inferred labels for precision, then true labels for recall
        is_correct = [all(matches) for matches in pair_matches if matches[side]]
        assert table.pairwise[side] == pytest.approx(np.mean(is_correct) if is_correct else 1)
        shares = [labels.count(a) / sum(a[side] == b[side] for b in labels) for a in labels]
        assert table.b3[side] == pytest.approx(np.mean(shares))
    assert table.misassigned_count == min(
        sum(matching[inferred] != true for inferred, true in labels)
        for matching in permutations(range(4))
    )
    assert (table.edit_count == 0) == all(inferred == true for inferred, true in pair_matches)
