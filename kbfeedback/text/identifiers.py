"""Extracting normalised DOIs, ORCIDs and e-mail addresses, and ids of the form `scheme:value`."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

ORCID_SCHEME = "orcid"
_DOI = re.compile(r"\b10\.\d{4,9}(?:\.\d+)*/\S+")
_ORCID = re.compile(r"(?<!\d)(\d{4})[- ]?(\d{4})[- ]?(\d{4})[- ]?(\d{3}[\dX])(?!\d)", re.I)
EMAIL_PATTERN = re.compile(r"(?<![\w.+'-])\w[\w.+'-]*@[\w-]+(?:\.[\w-]+)+")


def extract_dois(text: str) -> list[str]:
    """Return the DOIs in `text`, URL-decoded, in lower case and without trailing punctuation."""
    return [_strip_trailing_punctuation(doi) for doi in _DOI.findall(unquote(text).lower())]


def _strip_trailing_punctuation(doi: str) -> str:
    """Return `doi` without trailing punctuation. A balanced parenthesis is part of the DOI."""
    doi = doi.rstrip(".,;]}\"'")
    return doi[:-1] if doi.endswith(")") and doi.count(")") > doi.count("(") else doi


def extract_doi(text: str) -> str:
    """Return the first DOI in `text`, normalised as by `extract_dois`, or `""` if there is none."""
    return next(iter(extract_dois(text)), "") if text else ""


def extract_orcid(text: str) -> str:
    """Return the first ORCID in `text`, in the form `0000-0002-1825-0097`.

    Return `""` if there is none, or if its check digit (ISO 7064) is wrong.
    """
    if not (match := _ORCID.search(text)):
        return ""
    orcid = "-".join(match.groups()).upper()
    total = 0
    for digit in orcid[:-1].replace("-", ""):
        total = (total + int(digit)) * 2
    check_digit = "0123456789X"[(12 - total % 11) % 11]
    return orcid if orcid[-1] == check_digit else ""


def is_mistyped_orcid(text: str) -> bool:
    """Return whether `text` has digits in the form of an ORCID, with a wrong check digit."""
    return bool(_ORCID.search(text)) and not extract_orcid(text)


def extract_emails(text: str) -> list[str]:
    """Return the e-mail addresses in `text`, in lower case."""
    return EMAIL_PATTERN.findall(text.lower()) if "@" in text else []


def qualify_orcid(value: str) -> str:
    """Return the ORCID `value` as an author id, which has the form `scheme:value`."""
    return f"{ORCID_SCHEME}:{value}"


def get_scheme(id: str) -> str:
    """Return the `scheme` of an `id` of the form `scheme:value`."""
    return id.partition(":")[0]


def share_scheme(ids: Iterable[str], other_ids: Iterable[str]) -> bool:
    """Return whether a scheme occurs in both `ids` and `other_ids`.

    A paper or a person has one id per scheme, so different ids in one scheme are a conflict.
    """
    return not set(map(get_scheme, ids)).isdisjoint(map(get_scheme, other_ids))
