"""A twin's faults in a reply that is not JSON, by what the episode had already shown."""

import re

from .memory import Memory
from .shapes import Fault
from .values import ToolStep, leaves, mentions, words

_DATUM = re.compile(r"\d+(?:\.\d+)?|\b(?:ON|OFF|[Tt]rue|[Ff]alse)\b")


def prose_faults(memory: Memory, step: ToolStep, twin: str) -> tuple[list[Fault], bool]:
    """Return a twin's faults in a reply that is not JSON, and whether it depends on a write."""
    last = memory.last_answer(step)
    last = None if last is None or last.step.refused else last
    native, old = step.text.strip(), last.step.text.strip() if last else ""
    if step.writes:
        return [], False
    if last and last.changes == memory.changes:
        if native != old or step.writes is None:
            return [], False
        wanted = set(_DATUM.findall(native)) if len(native.split()) > 1 else {native}
        given = {twin.strip(), *_DATUM.findall(twin), *words(twin)}
        return [("contradiction", each) for each in sorted(wanted - given)], False
    since = memory.writes[last.writes :] if last else memory.writes_about(step)
    own = " ".join(str(value) for _, value in leaves(step.arguments))
    told = {str(v) for write in since for v in write.values if type(v) in (str, int, float)}
    if last:
        told_words = {w for value in told for w in words(value) if len(w) > 2} - words(own)
        added = (words(native) - words(old)) & told_words
        removed = (words(old) - words(native)) & told_words
    else:
        is_telling = {value: len(value.strip()) > 2 or value == native for value in told}
        added = {v for v in told if is_telling[v] and mentions(native, v) and not mentions(own, v)}
        removed = set()
    faults = [("omitted", each[:80]) for each in sorted(added) if not mentions(twin, each)]
    faults += [("contradiction", each) for each in sorted(removed & words(twin))]
    has_moved = False
    if last and native != old:
        new_lines = {line.strip() for line in native.splitlines()} - {*old.splitlines(), ""}
        is_shown = any(
            line in write.reply for write in since for line in new_lines if len(line) > 8
        )
        has_moved = is_shown or bool(memory.writes_about(step, last.writes))
        if has_moved and twin.strip() == old:
            faults.append(("contradiction", "as before the write"))
    return faults, bool(added or removed or has_moved)
