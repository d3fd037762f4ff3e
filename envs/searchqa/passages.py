"""Passages: how corpus and question files hold them, and how a search lists them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...core.datafiles import Record


class Passage(NamedTuple):
    """One passage of a corpus."""

    title: str
    text: str
    quoted: bool = True  # wiki-18 puts its titles in quotes, and replies show them so

    @property
    def heading(self) -> str:
        return f'"{self.title}"' if self.quoted else self.title

    @property
    def contents(self) -> str:
        return f"{self.heading}\n{self.text}"


def format_passages(passages: Iterable[Passage]) -> str:
    """Search-R1's lines, `Doc 1(Title: "Title") text`."""
    lines = (f"Doc {n}(Title: {each.heading}) {each.text}" for n, each in enumerate(passages, 1))
    return "\n".join(lines).strip()


def is_question(record: Record) -> bool:
    """Return whether a record is a question, rather than a passage."""
    return any(record.get(name, object, None) is not None for name in ("question", "prompt"))


def read_passage(record: Record) -> Passage:
    """Read a passage from `contents`, whose first line is the title, or from `title` and `text`."""
    contents = record.get("contents", str, None)
    if contents is None:
        if record.get("text", object, None) is None:
            raise record.error("has no `question`, `contents` or `text`")
        return Passage(str(record.get("title", (str, int), "")), record.get("text", str))
    heading, _, text = contents.replace("\r\n", "\n").partition("\n")
    quoted = len(heading) > 1 and heading[0] == heading[-1] == '"'
    return Passage(heading[1:-1] if quoted else heading, text, quoted)


def passages_beside(record: Record) -> list[Passage]:
    """What a question comes with: HotpotQA's and 2Wiki's `context`, or MuSiQue's `paragraphs`."""
    if paragraphs := record.get("paragraphs", list, None):
        return [read_paragraph(record.within(each, "a paragraph")) for each in paragraphs]
    passages = []
    for title, sentences in titled(record, "context", "sentences", "content"):
        parts = sentences if isinstance(sentences, list) else [sentences]
        if not all(isinstance(part, str) for part in parts):
            raise record.error(f"has {sentences!r:.60} as the sentences of {title!r:.60}")
        passages.append(Passage(title, " ".join(" ".join(parts).split())))
    return passages


def read_paragraph(paragraph: Record) -> Passage:
    """Read one of MuSiQue's paragraphs."""
    return Passage(paragraph.get("title", str), paragraph.get("paragraph_text", str))


def titled(record: Record, name: str, *columns: str) -> list[tuple[str, Any]]:
    """A list of [title, value] pairs, which Hugging Face's copies store as two columns."""
    pairs = record.get(name, object, [])
    if isinstance(pairs, str):  # a reading passage, as in SQuAD, which has no title to search for
        return []
    if isinstance(pairs, dict):
        table = record.within(pairs, f"`{name}`")
        titles = table.get("title", list)
        values = table.get(next((each for each in columns if each in pairs), columns[0]), list)
        if len(titles) != len(values):
            raise table.error(f"has {len(titles)} titles for {len(values)} entries")
        pairs = [list(pair) for pair in zip(titles, values, strict=True)]
    if not isinstance(pairs, list):
        raise record.error(f"has {pairs!r:.60} in `{name}`, not a [title, ...] pair")
    for pair in pairs:
        if not (isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str)):
            raise record.error(f"has {pair or pairs!r:.60} in `{name}`, not a [title, ...] pair")
    return [(title, value) for title, value in pairs]
