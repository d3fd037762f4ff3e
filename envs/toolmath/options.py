"""The options of multiple-choice problems, in the layouts of AQuA, MathQA, MMLU and others."""

import re
import string
from typing import Any

from ...core.datafiles import Record

OPTION_FIELDS = ("options", "choices")

_LABEL = r"\(?([A-Za-z]) ?[).:] ?"
_LETTER = re.compile(r"\(?([A-Za-z])\)?\.?")


def read_options(record: Record) -> dict[str, str]:
    """Return each option's text by its capital letter. It is empty if the record has none."""
    given = record.first(OPTION_FIELDS, (list, dict, str))
    if isinstance(given, dict) and "text" in given:  # ARC's columns of labels and texts
        given = given["text"]
    if isinstance(given, str):
        given = _split(given)
    if isinstance(given, dict):
        options = {str(key).strip("(). ").upper(): value for key, value in given.items()}
    else:
        options = dict(zip(string.ascii_uppercase, given or (), strict=False))
    if not given:  # a spreadsheet may have a column for each
        cells = {letter: record.get(letter, (str, int, float), None) for letter in "ABCDE"}
        options = cells if None not in (cells["A"], cells["B"], cells["C"]) else {}
    texts = {letter: str(text).strip() for letter, text in options.items() if text is not None}
    labels = {letter: re.match(_LABEL, text) for letter, text in texts.items()}
    if all(label and label[1].upper() == letter for letter, label in labels.items()):
        return {letter: re.sub(_LABEL, "", text, count=1).strip() for letter, text in texts.items()}
    return texts


def _split(text: str) -> list[str]:
    """One text such as "a ) 38 , b ) 27", whose labels come in alphabetical order."""
    starts = []
    for label in re.finditer(rf"(?<![^\s,]){_LABEL}", text):
        if len(starts) < 26 and label[1].upper() == string.ascii_uppercase[len(starts)]:
            starts.append(label.start())
    parts = [text[a:b].strip(" ,\n") for a, b in zip(starts, [*starts[1:], None], strict=False)]
    return parts if len(parts) > 1 else [line for line in text.splitlines() if line.strip()]


def show_options(question: str, options: dict[str, str]) -> str:
    """Return the question with its options below it, unless it lists them already."""
    is_listed = re.search(r"\bA ?[).:]", question) and all(t in question for t in options.values())
    lines = [f"({letter}) {text}" for letter, text in options.items()]
    return question if is_listed else "\n".join([question, *lines])


def chosen_option(record: Record, options: dict[str, str], given: Any) -> tuple[str, str]:
    """Return the letter and the text of the option that a record's answer names."""
    letters, text = list(options), str(given).strip()
    named = _LETTER.fullmatch(text) or re.match(_LABEL, text)
    by_letter = named[1].upper() if named and named[1].upper() in options else None
    by_text = next((letter for letter in letters if options[letter] == text), None)
    by_number = letters[int(text)] if text.isdecimal() and int(text) < len(letters) else None
    listed = record.first(OPTION_FIELDS, (list, dict, str))
    # MMLU counts options from 0, and gives a number where its options are text.
    is_position = isinstance(given, int) and all(isinstance(each, str) for each in listed or ())
    if record.is_flat and by_text and by_number and by_text != by_number:
        raise record.error(f"has the answer {text}, which may be an option or an option's number")
    letter = by_letter or by_text or by_number
    if is_position and by_number:
        letter = by_number
    if not letter:
        raise record.error(f"has the answer {text[:60]!r}, which is not among its options")
    return letter, options[letter]


def split_choice(answer: str) -> tuple[str | None, str]:
    """Split an agent's answer such as "(B) 27" into its letter, if it has one, and the rest."""
    bare = re.sub(r"\\(?:text[a-z]*|math(?:rm|bf))\s*\{([^{}]*)\}|\\[ ,;]", r"\1 ", answer).strip()
    if alone := _LETTER.fullmatch(bare):
        return alone[1].upper(), ""
    labelled = re.match(r"\(?([A-Z]) ?[).:] ?", bare)
    return (labelled[1], bare[labelled.end() :].strip()) if labelled else (None, answer)
