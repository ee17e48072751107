"""Compute the distances within each canopy with S2AND's production model, and their CPU time.

This script needs a separate environment: pip install 's2and[rust]==0.51.2' 'numpy<2'
It runs offline, and therefore without S2AND's name counts and text embeddings.

    python s2and_distances.py CANOPIES.json OUT.npz
"""

import json
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np


def configure_offline_mode(directory: Path) -> None:
    """Make S2AND single-threaded, and point it at empty data in `directory` to prevent downloads."""
    empty_name_counts: tuple[dict[str, int], ...] = ({}, {}, {}, {})  # in S2AND's format
    (directory / "name_counts.pickle").write_bytes(pickle.dumps(empty_name_counts))
    (directory / "paths.json").write_text(json.dumps({"main_data_dir": str(directory)}))
    os.environ.update(
        S2AND_SKIP_FASTTEXT="1",
        S2AND_BACKEND="rust",
        S2AND_CACHE=str(directory),
        S2AND_PATH_CONFIG=str(directory / "paths.json"),
        OMP_NUM_THREADS="1",
        RAYON_NUM_THREADS="1",
    )


def compute_distances(
    model: Any, canopies: list[list[list[Any]]], directory: str
) -> dict[str, np.ndarray]:
    """Return the distance matrix of each of `canopies`, keyed by its index as a string.

    A canopy is a list of mentions, each the values of `Mention.to_row()`. Temporary Arrow files
    are written to `directory`.
    """
    # S2AND must be imported after `configure_offline_mode`.
    from s2and.feature_port import build_rust_featurizer_from_arrow_paths  # noqa: PLC0415
    from s2and.incremental_linking import feature_block, feature_block_arrow  # noqa: PLC0415

    signatures = []
    papers: list[Any] = []
    authors = []
    ids_by_block: dict[str, list[str]] = {}
    for canopy_index, mentions in enumerate(canopies):
        block = str(canopy_index)
        for _, name, coauthors, title, venue, year, affiliation, *_ in mentions:
            row_id = str(len(papers))  # each mention is one signature on a paper of its own
            first_name, *middle_names, last_name = name.split()
            affiliations = (affiliation,) if affiliation else ()
            signatures.append(
                feature_block.FeatureBlockSignature(
                    row_id,
                    row_id,
                    first_name,
                    " ".join(middle_names),
                    last_name,
                    None,
                    affiliations,
                    None,
                    0,
                    block,
                )
            )
            papers.append(feature_block.FeatureBlockPaper(row_id, title, None, venue, venue, year))
            authors += [
                feature_block.FeatureBlockPaperAuthor(row_id, position, author_name)
                for position, author_name in enumerate([name, *coauthors])
            ]
            ids_by_block.setdefault(block, []).append(row_id)
    tables = feature_block_arrow.write_feature_block_arrow_tables(
        feature_block.FeatureBlock(tuple(signatures), tuple(papers), tuple(authors)), directory
    )
    paths, _ = feature_block_arrow.write_raw_arrow_batch_lookup_indexes(tables, directory)
    featurizer = build_rust_featurizer_from_arrow_paths(
        paths, load_name_counts=False, num_threads=1
    )
    return dict(model.make_distance_matrices_from_rust_featurizer(ids_by_block, featurizer))


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        configure_offline_mode(Path(directory))
        from s2and.production_model import load_production_model  # noqa: PLC0415

        model = load_production_model()
        model.n_jobs = 1
        canopies = json.loads(Path(sys.argv[1]).read_text())
        start = time.process_time()
        distances: dict[str, Any] = compute_distances(model, canopies, directory)
        np.savez(sys.argv[2], seconds=time.process_time() - start, **distances)


if __name__ == "__main__":
    main()
