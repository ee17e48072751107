"""Formatting a count with a singular or plural noun."""


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `1 entity` or `2 entities`. By default, `plural` is `singular` with an s."""
    if count == 1:
        return f"{count} {singular}"
    return f"{count} {plural or singular + 's'}"
