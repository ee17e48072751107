"""Print a summary of the trials under `results/`, for all canopies and for the test half.

python -m scripts.benchmark_feedback
"""

from pathlib import Path

from kbfeedback.experiments.reporting import statistics
from kbfeedback.experiments.simulation.results import read_results


def print_summary(results_directory: Path) -> None:
    """Print the convergence rate of `fm`, the mean rounds, and its wins, for each experiment."""
    run, rows = read_results(results_directory)
    test_canopies = list(run.mentions)[1::2]
    print(f"{run.dataset}: initial F1 {rows.initial_f1.mean():.2f}")
    for experiment, experiment_rows in rows.groupby("experiment"):
        fm_rows = experiment_rows[experiment_rows.strategy == "fm"]
        test_rows = fm_rows[fm_rows.canopy.isin(test_canopies)]
        print(
            f"  {experiment}: fm converges in {fm_rows.converged.mean():.1%}, "
            f"and in {test_rows.converged.mean():.1%} on the test half;",
            experiment_rows.groupby("strategy").rounds.mean().round(1).to_dict(),
            statistics.count_wins_and_losses(statistics.compare_with_baselines(experiment_rows)),
        )


def main() -> None:
    for metadata_path in sorted(Path("results").glob("*/run.json")):
        print_summary(metadata_path.parent)


if __name__ == "__main__":
    main()
