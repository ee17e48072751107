"""Train the word vectors with which `link` separates senses, on OTT-QA's lead paragraphs.

They are the singular vectors of the positive pointwise mutual information (PPMI) of words that occur
in the same paragraph, so no labels are needed.

    python -m scripts.train_topics
"""

from collections import Counter

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from kbfeedback.entity_linking.contexts import extract_context_words
from kbfeedback.entity_linking.topics import WORD_VECTORS_PATH, normalise_vectors
from kbfeedback.experiments.linking import datasets

VOCABULARY_SIZE = 20_000
CONTEXT_WORD_COUNT = 8000
"""Only this many of the most frequent words are columns of the PPMI matrix."""
CONTEXT_SMOOTHING_EXPONENT = 0.75
DIMENSION_COUNT = 100
MAX_QUANTIZED_VALUE = 63


def build_occurrence_matrix(documents, vocabulary):
    """Return the binary matrix of `documents` (sets of words) by `vocabulary`."""
    column_by_word = {word: column for column, word in enumerate(vocabulary)}
    rows = []
    columns = []
    for row, words in enumerate(documents):
        for word in words:
            if word in column_by_word:
                rows.append(row)
                columns.append(column_by_word[word])
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)))


def compute_ppmi(occurrences):
    """Return the PPMI of each word with each context word, and 0 for a word with itself."""
    matrix = (occurrences.T @ occurrences[:, :CONTEXT_WORD_COUNT]).tocoo()
    word_totals = matrix.sum(axis=1)
    context_totals = matrix.sum(axis=0) ** CONTEXT_SMOOTHING_EXPONENT
    pmi = np.log(
        matrix.data * context_totals.sum() / word_totals[matrix.row] / context_totals[matrix.col]
    )
    matrix.data = np.where(matrix.row == matrix.col, 0, pmi.clip(0)).astype(np.float32)
    return matrix.tocsr()


def main():
    leads = sorted(set(datasets.load_lead_paragraphs().values()))
    documents = [set(extract_context_words(lead)) for lead in leads]
    frequencies = Counter(word for words in documents for word in words)
    vocabulary = sorted(frequencies, key=lambda word: (-frequencies[word], word))[:VOCABULARY_SIZE]
    ppmi = compute_ppmi(build_occurrence_matrix(documents, vocabulary))
    singular_vectors, _, _ = randomized_svd(ppmi, DIMENSION_COUNT, n_iter=3, random_state=0)
    vectors = normalise_vectors(singular_vectors)

    # Centre the vectors, so that the average document has no topic, and scale each by its idf.
    document_frequencies = np.array([frequencies[word] for word in vocabulary])
    idf = np.log(len(documents) / document_frequencies)
    mean_vector = np.average(vectors, axis=0, weights=document_frequencies * idf)
    vectors = normalise_vectors(vectors - mean_vector) * idf[:, None]
    np.savez_compressed(
        WORD_VECTORS_PATH,
        words=np.frombuffer(" ".join(vocabulary).encode(), np.uint8),
        vectors=np.round(vectors / np.abs(vectors).max() * MAX_QUANTIZED_VALUE).astype(np.int8),
    )


if __name__ == "__main__":
    main()
