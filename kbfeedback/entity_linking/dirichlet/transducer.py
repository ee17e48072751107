"""The name model of Wolfe et al.: a weighted transducer that defines p(mention | canonical name).

It reads the canonical name from left to right. Each step copies, substitutes, deletes or inserts a
letter, with probabilities that are log-linear in the position in the name and in the previous action.
Every step is normalised, so the probabilities of all outputs sum to one.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from anyascii import anyascii
lazy from scipy.optimize import minimize

from kbfeedback.utilities.files import write_atomically
from kbfeedback.utilities.jit import jit_kernel

FORMAT_VERSION = 1
BUNDLED_MODEL_PATH = Path(__file__).with_name("transducer.json")
ALPHABET = " .,(-abcdefghijklmnopqrstuvwxyz0123456789"
MAX_NAME_LENGTH = 80

ACTION_COUNT = 4
COPY, SUBSTITUTE, DELETE, INSERT = range(ACTION_COUNT)
"""At the end of the name, `COPY` means stopping, and `INSERT` is the only other valid action."""
START = ACTION_COUNT
"""The previous action of the first step."""
PREVIOUS_ACTION_COUNT = ACTION_COUNT + 1

WORD_POSITIONS = ("only", "first", "middle", "last", "qualifier")
LETTER_POSITIONS = ("initial", "second", "inner", "gap")
CONTEXTS = [*product(WORD_POSITIONS, LETTER_POSITIONS), ("end", "end")]

_CONTEXT_IDS = {context: index for index, context in enumerate(CONTEXTS)}
_END_CONTEXT_ID = _CONTEXT_IDS["end", "end"]
_LETTER_POSITION_BY_RUN_LENGTH = ("gap", "initial", "second", "inner")
_INITIAL_ACTION_WEIGHTS = (0.4, -0.2, 0, -0.1)
_LETTER_PSEUDOCOUNT = 0.2
_MIN_PROBABILITY = 1e-300
"""Keeps logarithms finite."""


@dataclass
class Transducer:
    """The parameters of the name model."""

    weights: np.ndarray
    """The log-linear weights, with shape (features, actions)."""
    letter_probabilities: np.ndarray
    """p(inserted or substituted letter | previous output letter), indexed by [previous, new]."""

    @cached_property
    def action_probabilities(self) -> np.ndarray:
        """p(action | context, previous action), indexed by [context, previous action, action]."""
        return _compute_action_probabilities(self.weights)

    def compute_log_probabilities(self, names: Sequence[str], pairs: np.ndarray) -> np.ndarray:
        """Return log p(mention | canonical) per row of `pairs`: two indices into `names`, in that order."""
        return _run_forward_backward(
            *_encode_names(names),
            pairs,
            self.action_probabilities,
            self.letter_probabilities,
            action_counts=np.empty((0, 0, 0)),
            letter_counts=np.empty((0, 0)),
        )

    @classmethod
    def fit(cls, pairs: Sequence[tuple[str, str]], iterations: int = 15) -> Transducer:
        """Train a transducer by expectation maximisation on (canonical name, mention) `pairs`."""
        design_matrix = _build_design_matrix()
        letter_shape = len(ALPHABET), len(ALPHABET)
        encoded_names = _encode_names([name for pair in pairs for name in pair])
        # The kernel expects the mention first.
        index_pairs = np.arange(2 * len(pairs)).reshape(-1, 2)[:, ::-1].copy()
        model = cls(
            weights=np.tile(_INITIAL_ACTION_WEIGHTS, (design_matrix.shape[1], 1)),
            letter_probabilities=np.full(letter_shape, 1 / len(ALPHABET)),
        )
        for _ in range(iterations):
            action_counts = np.zeros(model.action_probabilities.shape)
            letter_counts = np.full(letter_shape, _LETTER_PSEUDOCOUNT)
            _run_forward_backward(
                *encoded_names,
                index_pairs,
                model.action_probabilities,
                model.letter_probabilities,
                action_counts,
                letter_counts,
            )
            solution = minimize(
                _compute_loss_and_gradient,
                model.weights.ravel(),
                args=(design_matrix, action_counts),
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": 40},
            )
            model = cls(
                weights=solution.x.reshape(-1, ACTION_COUNT),
                letter_probabilities=letter_counts / letter_counts.sum(axis=1, keepdims=True),
            )
        return model

    def save(self, path: Path) -> None:
        """Write the rounded parameters to `path` as JSON."""
        content = {
            "version": FORMAT_VERSION,
            "weights": self.weights.round(5).tolist(),
            "letters": self.letter_probabilities.round(7).tolist(),
        }
        write_atomically(path, json.dumps(content) + "\n")

    @classmethod
    def load(cls, path: Path = BUNDLED_MODEL_PATH) -> Transducer:
        """Read the JSON file `path`, and renormalise the rounded letter probabilities."""
        content = json.loads(path.read_bytes())
        letters = np.array(content["letters"])
        return cls(np.array(content["weights"]), letters / letters.sum(axis=1, keepdims=True))


def _normalise_name(name: str) -> str:
    """Return `name` reduced to `ALPHABET` and `MAX_NAME_LENGTH`, without redundant spaces."""
    filtered_name = re.sub(f"[^{re.escape(ALPHABET)}]", "", anyascii(name).lower())
    return re.sub(r" (?=[,.])|(?<=\() ", "", " ".join(filtered_name.split()))[:MAX_NAME_LENGTH]


def _compute_context_ids(name: str) -> list[int]:
    """Return an index into `CONTEXTS` for each character of the normalised `name`, and for its end.

    A separator belongs to the word that follows it.
    """
    unqualified_name = re.split(r",| \(", name)[0]
    qualifier = name[len(unqualified_name) :]
    words = re.findall(r"[^a-z0-9]*[a-z0-9]+|[^a-z0-9]+", unqualified_name)
    positions = ["only"] if len(words) == 1 else ["first", *["middle"] * (len(words) - 2), "last"]
    context_ids = []
    for word_position, word in (*zip(positions, words, strict=False), ("qualifier", qualifier)):
        run_length = 0
        for character in word:
            run_length = run_length + 1 if character.isalnum() else 0
            letter_position = _LETTER_POSITION_BY_RUN_LENGTH[min(run_length, 3)]
            context_ids.append(_CONTEXT_IDS[word_position, letter_position])
    return [*context_ids, _END_CONTEXT_ID]


def _encode_names(names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offsets, letter ids and context ids of the concatenated `names`.

    Each name is terminated by a space, which has the end context.
    """
    normalized_names = list(map(_normalise_name, names))
    offsets = np.cumsum([0, *(len(name) + 1 for name in normalized_names)])
    letter_ids = [ALPHABET.index(letter) for name in normalized_names for letter in f"{name} "]
    context_ids = [index for name in normalized_names for index in _compute_context_ids(name)]
    return offsets, np.array(letter_ids), np.array(context_ids)


def _build_design_matrix() -> np.ndarray:
    """Return the binary features of each (context, previous action) pair, one pair per row.

    They are the word position, the letter position, the previous action and all their conjunctions.
    Columns are sorted by feature name, so the stored weights depend on these strings.
    """
    features_by_row = [
        [
            word,
            f"at {letter}",
            f"after {previous}",
            f"{word} {letter}",
            f"{word} {previous}",
            f"{letter} after {previous}",
            f"{word} {letter} {previous}",
        ]
        for (word, letter), previous in product(CONTEXTS, range(PREVIOUS_ACTION_COUNT))
    ]
    columns = sorted({feature for features in features_by_row for feature in features})
    return np.array([[column in row for column in columns] for row in features_by_row], float)


def _compute_action_probabilities(weights: np.ndarray) -> np.ndarray:
    """Return the softmax over valid actions, indexed by [context, previous action, action]."""
    shape = len(CONTEXTS), PREVIOUS_ACTION_COUNT, ACTION_COUNT
    scores = (_build_design_matrix() @ weights).reshape(shape)
    scores[_END_CONTEXT_ID, :, SUBSTITUTE : DELETE + 1] = -np.inf
    exponentials = np.exp(scores - scores.max(axis=2, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=2, keepdims=True))


def _compute_loss_and_gradient(
    flat_weights: np.ndarray, design_matrix: np.ndarray, action_counts: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the L2-regularised negative log likelihood of `action_counts`, and its gradient."""
    probabilities = _compute_action_probabilities(flat_weights.reshape(-1, ACTION_COUNT))
    residuals = probabilities * action_counts.sum(axis=2, keepdims=True) - action_counts
    log_likelihood = (action_counts * np.log(probabilities + _MIN_PROBABILITY)).sum()
    loss = flat_weights @ flat_weights / 2 - log_likelihood
    gradient = flat_weights + (design_matrix.T @ residuals.reshape(-1, ACTION_COUNT)).ravel()
    return loss, gradient


@jit_kernel
def _run_forward_backward(
    offsets: np.ndarray,
    letter_ids: np.ndarray,
    context_ids: np.ndarray,
    pairs: np.ndarray,
    action_probabilities: np.ndarray,
    letter_probabilities: np.ndarray,
    action_counts: np.ndarray,
    letter_counts: np.ndarray,
) -> np.ndarray:
    """Return log p(mention | canonical), summed over all alignments, for each row of `pairs`.

    Unless `action_counts` is empty, also add the expected number of uses of each action to it, and of
    each inserted or substituted letter to `letter_counts`.
    """
    log_probabilities = np.empty(len(pairs))
    # State [i, j, previous] has read i letters and written j. `backward` is the probability of
    # completing the mention from it, and `posterior` the probability that an alignment visits it.
    backward = np.zeros((MAX_NAME_LENGTH + 2, MAX_NAME_LENGTH + 2, PREVIOUS_ACTION_COUNT))
    posterior = np.zeros_like(backward)
    pass_count = 2 if len(action_counts) else 1
    for pair_index in range(len(pairs)):
        mention_index = pairs[pair_index, 0]
        canonical_index = pairs[pair_index, 1]
        mention = letter_ids[offsets[mention_index] : offsets[mention_index + 1]]
        canonical = letter_ids[offsets[canonical_index] : offsets[canonical_index + 1]]
        contexts = context_ids[offsets[canonical_index] :]
        cell_count = len(canonical) * len(mention)
        # The backward and the forward pass share one loop body, in opposite cell orders.
        for pass_index in range(pass_count):
            is_forward = pass_index == 1
            if is_forward:
                posterior[:] = 0
                posterior[0, 0, START] = 1
            for step in range(cell_count):
                i, j = divmod(step if is_forward else cell_count - 1 - step, len(mention))
                can_read = i < len(canonical) - 1
                can_write = j < len(mention) - 1
                previous_letter = mention[j - 1]  # for j == 0, the terminating space
                emission = letter_probabilities[previous_letter, mention[j]] if can_write else 0.0
                if can_read and can_write and canonical[i] == mention[j]:
                    after_copy = backward[i + 1, j + 1, COPY]
                else:
                    after_copy = 0.0 if can_read or can_write else 1.0
                completion_by_action = (
                    after_copy,
                    emission * backward[i + 1, j + 1, SUBSTITUTE]
                    if can_read and can_write
                    else 0.0,
                    backward[i + 1, j, DELETE] if can_read else 0.0,
                    emission * backward[i, j + 1, INSERT] if can_write else 0.0,
                )
                for previous in range(PREVIOUS_ACTION_COUNT):
                    total = 0.0
                    for action in range(ACTION_COUNT):
                        action_probability = action_probabilities[contexts[i], previous, action]
                        weight = action_probability * completion_by_action[action]
                        total += weight
                        if is_forward and weight > 0:
                            count = posterior[i, j, previous] * weight / backward[i, j, previous]
                            next_i = i if action == INSERT else i + 1
                            next_j = j if action == DELETE else j + 1
                            posterior[next_i, next_j, action] += count
                            action_counts[contexts[i], previous, action] += count
                            if action in (SUBSTITUTE, INSERT):
                                letter_counts[previous_letter, mention[j]] += count
                    backward[i, j, previous] = total
        log_probabilities[pair_index] = np.log(max(backward[0, 0, START], _MIN_PROBABILITY))
    return log_probabilities
