"""A scripted chat endpoint on loopback, for faults that a real server will not make on request."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    status: int
    body: str  # or its parts, which are sent as they come
    headers: tuple = ()


def completion(content, finish="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return Raw(
        200,
        json.dumps({"choices": [{"message": message, "finish_reason": finish}], "usage": usage}),
    )


def error(status, message, *headers):
    return Raw(status, json.dumps({"error": {"message": message}}), headers)


class Server:
    """`respond(body)` returns a reply's text, a `Raw`, or None to drop the connection."""

    def __init__(self, respond):
        self.requests, self.keys, self.headers, self.models = [], [], [], []
        self.paths = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send(Raw(200, json.dumps({"data": outer.models})))

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append(body)
                outer.paths.append(self.path)
                outer.keys.append(self.headers["Authorization"])
                outer.headers.append(self.headers)
                if (reply := respond(body)) is not None:
                    self.send(completion(reply) if isinstance(reply, str) else reply)

            def send(self, reply):
                with contextlib.suppress(OSError):  # the client may have been killed
                    self.send_response(reply.status)
                    for header in (("Content-Type", "application/json"), *reply.headers):
                        self.send_header(*header)
                    self.end_headers()
                    for part in [reply.body] if isinstance(reply.body, str) else reply.body:
                        self.wfile.write(part.encode())

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.model = f"openai/scripted@{self.url}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
