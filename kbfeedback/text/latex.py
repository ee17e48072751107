"""Converting the LaTeX in a BibTeX field to plain text."""

import re
from functools import cache, lru_cache
from typing import Any

lazy from pylatexenc import latex2text, latexwalker, macrospec

_WRAPPER_MACROS = (
    "texttt textsf textup textsuperscript textsubscript mbox mkbibquote mkbibemph ensuremath"
)
_ESCAPE_OR_BRACE = re.compile(r"\\([&%$#_{}])|[{}]")
_MACRO_MATH_OR_TILDE = re.compile(r"\\[^&%$#_{}]|(?<!\\)\$.*\$|~")
_UNESCAPED_SPECIAL = re.compile(r"(?<!\\)([%&])")


def unescape_latex(latex: str) -> str:
    """Return `latex` without grouping braces, and with escaped special characters unescaped.

    This is faster than `convert_latex_to_text`, and sufficient for an abstract or a DOI.
    """
    return _ESCAPE_OR_BRACE.sub(lambda match: match[1] or "", latex)


@lru_cache(maxsize=1 << 14)
def convert_latex_to_text(latex: str) -> str:
    """Return `latex` as Unicode text, with accents, macros and mathematics converted."""
    if not _MACRO_MATH_OR_TILDE.search(latex):
        return unescape_latex(latex)
    parser_context, converter = _build_converter()
    try:
        escaped = _UNESCAPED_SPECIAL.sub(r"\\\1", latex)
        return str(converter.latex_to_text(escaped, latex_context=parser_context))
    except AttributeError, LookupError, TypeError, ValueError, RecursionError:
        return unescape_latex(latex)  # pylatexenc fails on a macro that lacks its arguments


@cache
def _build_converter() -> tuple[Any, Any]:
    """Return pylatexenc's parser context and text converter, extended with common BibTeX macros.

    pylatexenc drops the text of the macros that it does not know.
    """
    # The text of each of these macros is its last argument.
    argument_counts = dict.fromkeys(_WRAPPER_MACROS.split(), 1) | {"href": 2, "url": 1}
    parser_specs = [
        macrospec.MacroSpec(name, "{" * argument_count)
        for name, argument_count in argument_counts.items()
    ]
    parser_context = latexwalker.get_default_latex_context_db()
    parser_context.add_context_category("bibtex", macros=parser_specs, prepend=True)

    templates = {name: f"%({argument_count})s" for name, argument_count in argument_counts.items()}
    templates |= {name: name for name in ("TeX", "LaTeX", "BibTeX")}
    text_specs = [latex2text.MacroTextSpec(name, template) for name, template in templates.items()]
    text_context = latex2text.get_default_latex_context_db()
    text_context.add_context_category("bibtex", macros=text_specs, prepend=True)
    return parser_context, latex2text.LatexNodes2Text(text_context)
