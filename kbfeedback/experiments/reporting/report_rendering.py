"""Rendering of reports as LaTeX, Markdown and plain text. Cell and caption text is never markup."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from anyascii import anyascii

MISSING_VALUE_TEXT = "–"


class ReportCell(NamedTuple):
    """A table cell with formatting."""

    text: str
    is_bold: bool = False
    reference_text: str = ""
    """A value to compare with, rendered in parentheses after `text`."""


ReportRow = Sequence[str | ReportCell]


class ReportTable(NamedTuple):
    """A numbered table, independent of the output format."""

    number: str
    caption: str
    header: Sequence[str]
    rows: Sequence[ReportRow]
    column_groups: Sequence[str] = ()
    """Headings that each span an equal share of the columns after the label columns."""
    label_column_count: int = 1
    """The number of leading, left-aligned columns. The others are right-aligned."""

    @property
    def value_column_count(self) -> int:
        """The number of columns after the label columns."""
        return len(self.header) - self.label_column_count


class ReportDocument(NamedTuple):
    """A title, followed by paragraphs, tables and figures in that order."""

    title: str
    paragraphs: Sequence[str]
    tables: Sequence[ReportTable]
    figure_names: Sequence[str] = ()
    """File names without an extension. Markdown links the PNG, and LaTeX includes the PDF."""
    figure_alt_text: str = "Pairwise F1 against rounds"


def format_number(value: float, format_spec: str = ".2f") -> str:
    """Format `value` with `format_spec`, or return `MISSING_VALUE_TEXT` for NaN."""
    return MISSING_VALUE_TEXT if math.isnan(value) else format(value, format_spec)


def _to_cells(row: ReportRow) -> list[ReportCell]:
    return [ReportCell(cell) if isinstance(cell, str) else cell for cell in row]


def _format_cells(row: ReportRow, escape: Callable[[str], str], bold_template: str) -> list[str]:
    """Return the markup of each cell of `row`. `bold_template` has `%s` for the escaped text."""
    markups = []
    for cell in _to_cells(row):
        markup = escape(cell.text)
        if cell.is_bold:
            markup = bold_template % markup
        if cell.reference_text:
            markup += f" ({escape(cell.reference_text)})"
        markups.append(markup)
    return markups


def _flatten_header(table: ReportTable) -> list[str]:
    """Return the header as one row, with each group's heading prefixed to its columns."""
    header = list(table.header)
    if table.column_groups:
        for value_index in range(table.value_column_count):
            group_index = value_index * len(table.column_groups) // table.value_column_count
            column_index = table.label_column_count + value_index
            header[column_index] = f"{table.column_groups[group_index]} {header[column_index]}"
    return header


def render_plain_text(table: ReportTable) -> str:
    """Return the header and rows of `table` in aligned columns, without caption or formatting."""
    rows = [_flatten_header(table)]
    rows += ([cell.text for cell in _to_cells(row)] for row in table.rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded_cells = (
            text.ljust(width) if index < table.label_column_count else text.rjust(width)
            for index, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(padded_cells).rstrip())
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    """Backslash-escape Markdown syntax. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _render_markdown_row(row: ReportRow) -> str:
    return f"| {' | '.join(_format_cells(row, _escape_markdown, '**%s**'))} |"


def render_markdown(document: ReportDocument) -> str:
    """Return `document` as GitHub-flavoured Markdown."""
    blocks = [f"# {_escape_markdown(document.title)}", *map(_escape_markdown, document.paragraphs)]
    for table in document.tables:
        header = _render_markdown_row(_flatten_header(table))
        alignments = (
            "|" + " --- |" * table.label_column_count + " ---: |" * table.value_column_count
        )
        blocks.append(f"**Table {table.number}.** {_escape_markdown(table.caption)}")
        blocks.append("\n".join([header, alignments, *map(_render_markdown_row, table.rows)]))
    blocks += [f"![{document.figure_alt_text}]({name}.png)" for name in document.figure_names]
    return "\n\n".join(blocks) + "\n"


_LATEX_ROWS_PER_PAGE = 44
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    MISSING_VALUE_TEXT: "--",
}


def _escape_latex(text: str) -> str:
    """Escape `text` for LaTeX, transliterated to ASCII because pdfLaTeX supports few scripts."""
    romanised = "".join(char if char in _LATEX_ESCAPES else anyascii(char) for char in text)
    printable = (char if char.isprintable() else " " for char in romanised)
    escaped = "".join(_LATEX_ESCAPES.get(char, char) for char in printable)
    return re.sub(r"^-(?=\d)", "$-$", escaped)


def _render_latex_row(row: ReportRow) -> str:
    return " & ".join(_format_cells(row, _escape_latex, r"\textbf{%s}")) + r" \\"


def _render_latex_header(table: ReportTable) -> list[str]:
    """Return the lines between the top rule and the body: group headings, if any, and header."""
    lines = [_render_latex_row(table.header), r"\midrule"]
    if not table.column_groups:
        return lines
    span = table.value_column_count // len(table.column_groups)
    headings = [
        rf"\multicolumn{{{span}}}{{c}}{{\textsc{{{_escape_latex(group)}}}}}"
        for group in table.column_groups
    ]
    starts = range(table.label_column_count + 1, len(table.header) + 1, span)
    rules = "".join(rf"\cmidrule(lr){{{start}-{start + span - 1}}}" for start in starts)
    return [" & " * table.label_column_count + " & ".join(headings) + r" \\", rules, *lines]


def _render_latex_table(table: ReportTable) -> str:
    """Return `table` in parts that each fit a page and shrink to its width.

    Unlike a `longtable`, this needs only one LaTeX pass.
    """
    header_lines = _render_latex_header(table)
    body_lines = list(map(_render_latex_row, table.rows))
    column_spec = "l" * table.label_column_count + "r" * table.value_column_count
    parts = []
    for start in range(0, max(len(body_lines), 1), _LATEX_ROWS_PER_PAGE):
        caption_suffix = ", continued." if start else f": {table.caption}"
        lines = [
            r"\bigskip\noindent\begin{minipage}{\textwidth}",
            _escape_latex(f"Table {table.number}{caption_suffix}") + r"\par\smallskip",
            r"\centering\resizebox{\ifdim\width>\textwidth\textwidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{column_spec}}}",
            r"\toprule",
            *header_lines,
            *body_lines[start : start + _LATEX_ROWS_PER_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{minipage}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _render_latex_figure(name: str) -> str:
    graphic = rf"\includegraphics[width=\textwidth]{{{name}}}"
    return rf"\bigskip\noindent\IfFileExists{{{name}.pdf}}{{{graphic}}}{{}}"


def render_latex(document: ReportDocument) -> str:
    """Return `document` as a complete LaTeX file.

    Each table can be copied into another document, and needs only booktabs and graphicx.
    """
    blocks = [
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n"
        "\\usepackage{booktabs,graphicx}\n\\begin{document}",
        rf"\section*{{{_escape_latex(document.title)}}}",
        *map(_escape_latex, document.paragraphs),
        *map(_render_latex_table, document.tables),
        *map(_render_latex_figure, document.figure_names),
        r"\end{document}",
    ]
    return "\n\n".join(blocks) + "\n"
