"""One table, for the terminal, HTML, Markdown or LaTeX. Cells are text in all four."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


class Table(NamedTuple):
    """A titled table of text."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def printable(text: str) -> str:
    """Return `text` without the control characters by which it could command a terminal."""
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return " " if character.isspace() else "\ufffd"


def markdown_text(text: str) -> str:
    """Return `text` on one line, escaped for Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&#~$!])", r"\\\1", " ".join(printable(text).split()))


def latex_text(text: str) -> str:
    """Return `text` on one line, escaped for LaTeX."""
    return "".join(_LATEX.get(sign, sign) for sign in " ".join(printable(text).split()))


def as_markdown(table: Table) -> str:
    """Return a table as Markdown, under its title in bold."""
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in (table.headers, *table.rows)]
    lines.insert(1, "|" + "---|" * len(table.headers))
    return "\n".join([f"**{markdown_text(table.title)}**", "", *lines])


def as_latex(table: Table) -> str:
    """Return a table as LaTeX, which needs the booktabs package."""
    rows = [" & ".join(map(latex_text, row)) + r" \\" for row in (table.headers, *table.rows)]
    opening = [
        r"\begin{table}",
        rf"\centering\caption{{{latex_text(table.title)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}",
    ]
    body = [r"\toprule", rows[0], r"\midrule", *rows[1:], r"\bottomrule"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}"])
