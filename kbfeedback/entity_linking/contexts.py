"""The context words of mentions and pages."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kbfeedback.entity_linking.bags import build_term_count_matrix
from kbfeedback.entity_linking.names import strip_qualifier
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.features.attributes import extract_keyword_attributes
from kbfeedback.text.words import extract_words

MAX_CONTEXT_CHARACTERS = 20_000
"""A longer context is truncated."""
HALF_WEIGHT_POSITION = 7
"""The word index at which a page's words have weight 0.5. A page defines its subject first."""
TITLE_WORD_WEIGHT = 5
"""The weight of a word in a page's title, where the first word of its text has weight 1."""


def _list_inflections(word: str) -> list[str]:
    stem = word.removesuffix("e")
    return [word, f"{word}s", f"{word}ly", f"{stem}ed", f"{stem}ing"]


# Prose has function words that titles lack. They would make any two large entities similar.
_PROSE_STOP_WORDS = frozenset(
    inflection
    for word in extract_words(
        """above again against all almost along already also although always am among another any
        around because became become been before being below both but called came cannot come could
        did does doing done down due each early either etc even ever every few first following found
        further get given had has have having he her here hers him his however if include including
        instead itself just known large last later less like made main make many may me might more
        most much must my name near neither never new next no nor now number off often once one only
        other others out own part per rather said same second see several she should since so some
        still such take than them then there therefore these they this those though three thus time
        too two until up upon us use used usually various very was way well were where whether which
        while who whom whose why will would year yet you your"""
    )
    for inflection in _list_inflections(word)
)


def extract_context_words(text: str) -> list[str]:
    """Return the stemmed keywords of `text`, in order.

    Stop words are removed before stemming, because `Maine` and `main` have the same stem.
    """
    words = extract_words(text[:MAX_CONTEXT_CHARACTERS])
    return extract_keyword_attributes(
        " ".join(word for word in words if word not in _PROSE_STOP_WORDS)
    )


def extract_name_words(record: LinkingRecord) -> set[str]:
    """Return the stemmed keywords of the name of `record`, without its qualifier."""
    return set(extract_keyword_attributes(strip_qualifier(record.name)))


def build_context_count_matrix(
    mentions: Sequence[LinkingRecord], pages: Sequence[LinkingRecord]
) -> sparse.csr_array:
    """Return the weighted context word counts, with a row for each page and then each mention.

    A page's row includes its title, which describes it best. A mention's row excludes its name.
    """
    documents = []
    page_word_weights = []
    for page in pages:
        text_words = extract_context_words(page.context)
        # Without any text, the title would only lower the score of most mentions.
        title_words = extract_keyword_attributes(page.name) if text_words else []
        documents.append(title_words + text_words)
        page_word_weights.append(np.full(len(title_words), TITLE_WORD_WEIGHT, float))
        page_word_weights.append(1 / (1 + np.arange(len(text_words)) / HALF_WEIGHT_POSITION))
    for mention in mentions:
        name_words = extract_name_words(mention)
        context_words = extract_context_words(mention.context)
        documents.append([word for word in context_words if word not in name_words])
    return build_term_count_matrix(documents, np.concatenate([[], *page_word_weights]))
