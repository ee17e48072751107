"""Entity ids as users write them: `E1`, `E2`, and so on."""

import re


def format_entity_id(entity_id: int) -> str:
    """Return `E7` for 7."""
    return f"E{entity_id}"


def parse_entity_id(text: str) -> int:
    """Return 7 for `E7` or `e7`, and 0 if `text` has another form."""
    match = re.fullmatch(r"[Ee]([1-9]\d{0,8})", text)
    return int(match[1]) if match else 0
