"""A bare MCP server of notes in its memory, for faults and safety: `python scripted_mcp.py LOG`.

It starts in milliseconds, and appends each start and each call to LOG.
"""

import json
import os
import sys
import time

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READS = {"readOnlyHint": True}
TOOLS = [
    {"name": "list_notes", "inputSchema": {"type": "object"}, "annotations": READS},
    {"name": "add_note", "inputSchema": TEXT, "annotations": {"readOnlyHint": False}},
    {"name": "wipe", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": True}},
    {"name": "read_file", "inputSchema": PATH, "annotations": READS},
    {"name": "append_to_file", "inputSchema": PATH},
    {"name": "show_variables", "inputSchema": {"type": "object"}},
    {"name": "misbehave", "inputSchema": TEXT},
]


def log(line):
    with open(sys.argv[1], "a") as file:
        file.write(line + "\n")


def run(name, arguments, notes):
    if name == "add_note":
        notes.append(arguments["text"])
    elif name == "wipe":
        notes.clear()
    elif name in ("read_file", "append_to_file"):
        with open(arguments["path"], "r" if name == "read_file" else "a+") as file:
            file.write("!") if name == "append_to_file" else None
            file.seek(0)
            return f"{os.path.abspath(file.name)}: {file.read()}"
    elif name == "show_variables":
        return json.dumps({key: os.environ[key] for key in os.environ if key.startswith("NOTES")})
    elif name == "misbehave":
        time.sleep(1) if arguments["text"] == "hang" else sys.exit("Error: out of ink")
    return json.dumps({"notes": notes})


def answer(method, params, notes):
    if method == "initialize":
        about = {"serverInfo": {"name": "notes", "version": "1.2"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        page = (
            {"tools": TOOLS[3:]}
            if params.get("cursor")
            else {"tools": TOOLS[:3], "nextCursor": "2"}
        )
        return {"result": page}
    log(params["name"])
    try:
        text, failed = run(params["name"], params.get("arguments") or {}, notes), False
    except KeyError as error:
        return {"error": {"code": -32602, "message": f"{error} is required"}}
    except (OSError, TypeError):
        text, failed = "No such file", True
    return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}


def main():
    log("start")
    notes = []
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {}, notes)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
