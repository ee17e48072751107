"""Tokenising and stemming titles, venues and addresses."""

import re
import unicodedata
from collections.abc import Callable

import Stemmer
from anyascii import anyascii

from kbfeedback.utilities.memory import MemoCache, memoise

CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"

STOP_WORDS = frozenset(
    """about after an and are as at be between by can de der des die do du during el en et for
    from how in into is it its la le les not of on or our over that the their through to
    toward towards un und under using versus via vs we what when with within without""".split()
)
_LOWER_OR_SPACE = bytes(
    byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256)
).lower()
"""A translation table that lower-cases letters, keeps digits, and maps the rest to spaces."""
_TRANSLITERATION = MemoCache[int, str](lambda code_point: anyascii(chr(code_point)))
_CJK_RUN = re.compile(f"[{CJK_RANGES}]+")

stem_word: Callable[[str], str] = memoise(Stemmer.Stemmer("english", 0).stemWord)
"""Return the English Snowball stem of a lower-case word."""


def tokenise_text(text: str) -> list[str]:
    """Return the words of `text` in lower-case ASCII, followed by its CJK character bigrams.

    Chinese, Japanese and Korean text yields bigrams because spaces do not delimit its words.
    """
    if text.isascii():
        return text.encode().translate(_LOWER_OR_SPACE).decode().split()
    ascii_text, bigrams = _extract_cjk_bigrams(text)
    return tokenise_text(ascii_text) + bigrams


def extract_words(text: str) -> list[str]:
    """Return the tokens of `tokenise_text`, except single ASCII letters and digits."""
    return [word for word in tokenise_text(text) if len(word) > 1 or not word.isascii()]


def tokenise_with_pattern(text: str, pattern: re.Pattern[str]) -> list[str]:
    """Tokenise like `tokenise_text`, with the matches of `pattern` in lower-case text as words."""
    if text.isascii():
        return pattern.findall(text.lower())
    ascii_text, bigrams = _extract_cjk_bigrams(text)
    return pattern.findall(ascii_text.lower()) + bigrams


def _extract_cjk_bigrams(text: str) -> tuple[str, list[str]]:
    """Return the non-CJK part of `text` in ASCII, and the character bigrams of its CJK runs."""
    text = unicodedata.normalize("NFKC", text)
    bigrams = [
        run[i : i + 2] for run in _CJK_RUN.findall(text) for i in range(max(len(run) - 1, 1))
    ]
    return to_ascii(_CJK_RUN.sub(" ", text)), bigrams


def to_ascii(text: str) -> str:
    """Return `text` transliterated to ASCII, one character at a time."""
    return text.translate(_TRANSLITERATION)


def extract_stems(text: str) -> list[str]:
    """Return the stems of the words of `text`, except stop words, numbers and single letters."""
    return [
        stem_word(word)
        for word in extract_words(text)
        if not (word in STOP_WORDS or word.isdigit())
    ]
