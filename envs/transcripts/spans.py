"""OpenTelemetry's spans, in any wrapper, with GenAI's, OpenInference's or Google ADK's names."""

import contextlib
import itertools
import json
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from ...core.records import JsonObject
from .record import USER, Builder
from .values import Broken, decoded, inside, objects, text_of

_ADK = "gcp.vertex.agent."
_ARGUMENTS = ("gen_ai.tool.call.arguments", f"{_ADK}tool_call_args", "input.value")
_RESULTS = ("gen_ai.tool.call.result", f"{_ADK}tool_response", "output.value")
_SCHEMA = re.compile(r"llm\.tools\.\d+\.tool\.json_schema")
_FLAT_ROLE = re.compile(r"(llm\.input_messages\.(\d+)\.message|gen_ai\.prompt\.(\d+))\.role")

NO_CONTENT = (
    "its tool spans hold no results. Record them again with content capture on, which for "
    "OpenTelemetry's GenAI instrumentations is "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
)


class Span(NamedTuple):
    trace: str
    start: float  # seconds
    attributes: JsonObject
    error: str | None  # its status's message, if it failed


def has_spans(record: JsonObject) -> bool:
    listed = record.get("data")
    first = listed[0] if isinstance(listed, list) and listed else record
    wrappers = ("resourceSpans", "resource_spans", "batches", "spans")
    is_wrapper = any(isinstance(inside(first, key), list) for key in wrappers)
    return is_wrapper or (_trace_id(record) is not None and "attributes" in record)


def _trace_id(span: JsonObject) -> Any:
    ids = (span.get("trace_id"), span.get("traceId"), span.get("traceID"))
    return next((each for each in ids if each), inside(span, "context", "trace_id"))


def _unwrapped(record: JsonObject) -> Iterator[Span]:
    wrappers = ("data", "resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans")
    for key in (*wrappers, "instrumentationLibrarySpans", "spans"):
        if isinstance(record.get(key), list):
            for inner in objects(record[key], key):
                yield from _unwrapped(inner)
            return
    if (trace := _trace_id(record)) is not None:
        attributes = _attributes(record.get("attributes", record.get("tags")))
        yield Span(str(trace), _start(record), attributes, _error(record, attributes))


def _attributes(given: Any) -> JsonObject:
    if isinstance(given, dict):
        return given
    return {
        str(each.get("key")): _plain(each.get("value")) for each in objects(given, "attributes")
    }


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_plain(each) for each in objects(inside(inner, "values"), "values")]
    if kind.startswith("kvlist"):
        return _attributes(inside(inner, "values"))
    return (
        int(str(inner))
        if kind.startswith("int") and re.fullmatch(r"-?\d{1,20}", str(inner))
        else inner
    )


def _start(span: JsonObject) -> float:
    names = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    time = next((span[name] for name in names if span.get(name) is not None), 0)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return float(time)  # the unit is the same throughout a file
    try:
        return datetime.fromisoformat(str(time)).timestamp()
    except (TypeError, ValueError):
        raise Broken(f"a span's start time is {time!r:.40}") from None


def _error(span: JsonObject, attributes: JsonObject) -> str | None:
    status = span.get("status")
    code = inside(status, "code") or inside(status, "status_code") or span.get("status_code")
    code = str(code or attributes.get("otel.status_code"))
    if not (code == "2" or code.upper().endswith("ERROR") or attributes.get("error.type")):
        return None
    said = inside(status, "message") or inside(status, "description") or span.get("status_message")
    return text_of(
        said or attributes.get("otel.status_description") or attributes.get("error.type")
    )


class Traces:
    """Sorts spans into traces on the disk, since a file may hold them in any order."""

    def __init__(self) -> None:
        self._spans = sqlite3.connect("")
        self._spans.execute("CREATE TABLE spans (trace, start, content)")
        self._tools = self._results = 0

    def add(self, record: JsonObject) -> None:
        for span in _unwrapped(record):
            if content := _tool_call(span) or _model_call(span.attributes):
                self._tools += "name" in content
                self._results += content.get("result") is not None
                content["task"] = span.attributes.get("gen_ai.conversation.id")
                row = (json.dumps(span.trace), span.start, json.dumps(content, default=str))
                self._spans.execute("INSERT INTO spans VALUES (?, ?, ?)", row)

    def episodes(self) -> Iterator[Builder]:
        """Yield each trace that has a model's or a tool's span."""
        if self._tools and not self._results:
            raise Broken(NO_CONTENT)
        rows = self._spans.execute("SELECT trace, content FROM spans ORDER BY trace, start, rowid")
        for _, spans in itertools.groupby(rows, lambda row: row[0]):
            episode, has_opened = Builder("OpenTelemetry"), False
            for content in (json.loads(text) for _, text in spans):
                episode.task = episode.task or content["task"]
                episode.offer(content["tools"])
                if "name" in content:
                    episode.abandon()
                    episode.call(content["name"], content["arguments"])
                    if content["result"] is not None:
                        episode.answer(content["result"], is_error=content["failed"])
                elif content["user"] and not has_opened:  # later prompts may be sub-agents'
                    episode.instruct(content["system"])
                    episode.say(USER, content["user"])
                    has_opened = True
            yield episode

    def close(self) -> None:
        self._spans.close()


def _first(attributes: JsonObject, names: tuple[str, ...]) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _tool_call(span: Span) -> JsonObject | None:
    attributes = span.attributes
    is_tool = attributes.get("gen_ai.operation.name") == "execute_tool"
    is_tool |= str(attributes.get("openinference.span.kind")).upper() == "TOOL"
    name = _first(attributes, ("gen_ai.tool.name", "tool.name"))
    # ADK adds a span that sums up parallel calls.
    if not is_tool or not isinstance(name, str) or name == "(merged tools)":
        return None
    result = _first(attributes, _RESULTS)
    failed = span.error is not None or inside(decoded(result), "isError") is True
    description = _first(attributes, ("gen_ai.tool.description", "tool.description"))
    return {
        "name": name,
        "arguments": _first(attributes, _ARGUMENTS),
        "result": span.error if result is None else text_of(result),
        "failed": failed,
        "tools": [{"name": name, "description": description}],
    }


def _model_call(attributes: JsonObject) -> JsonObject | None:
    request = decoded(attributes.get(f"{_ADK}llm_request"))
    tools = objects(attributes.get("gen_ai.tool.definitions"), "gen_ai.tool.definitions")
    flat = [value for key, value in attributes.items() if _SCHEMA.fullmatch(key)]
    tools += objects(flat, "llm.tools")
    for group in objects(inside(request, "config", "tools"), "tools"):
        tools += objects(group.get("function_declarations"), "function_declarations")
    said = {
        "system": _parts(attributes.get("gen_ai.system_instructions"))
        or text_of(inside(request, "config", "system_instruction")),
        "user": "",
    }
    for role, text in _prompt(attributes, request):
        if role in said and text:
            said[role] = text  # the last, since a trace begins at the user's latest message
    return said | {"tools": tools} if tools or said["user"] else None


def _prompt(attributes: JsonObject, request: Any) -> Iterator[tuple[str, str]]:
    # An exporter may cut a long attribute off. The prompt is only context, so it is then left out.
    listed = decoded(attributes.get("gen_ai.input.messages")) or inside(request, "contents")
    for message in listed if isinstance(listed, list) else ():
        yield str(inside(message, "role")), _parts(inside(message, "parts"))
    roles = filter(None, map(_FLAT_ROLE.fullmatch, attributes))
    for found in sorted(roles, key=lambda each: int(each[2] or each[3])):
        yield str(attributes[found[0]]), text_of(attributes.get(f"{found[1]}.content"))


def _parts(parts: Any) -> str:
    parts = decoded(parts)
    if not isinstance(parts, list):
        return text_of(parts)
    texts = (inside(p, "text") or (inside(p, "type") == "text" and p.get("content")) for p in parts)
    return "\n".join(text for text in texts if isinstance(text, str))
