"""Stands in for vLLM's process, for faults and for the ways in which a process can end.

It records how it was started, and has a worker that ignores SIGTERM. $FAKE_VLLM picks a fault.
"""

import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULT = os.environ.get("FAKE_VLLM")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {os.environ['VLLM_API_KEY']}":
            return self.answer(401, {})
        if FAULT == "dies":
            print("RuntimeError: the engine is dead")
            os._exit(9)
        choice = {"message": {"content": "Action: move up"}, "finish_reason": "stop"}
        return self.answer(200, {"choices": [choice]})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def main():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "60"])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    record = {"group": os.getpgrp(), "arguments": sys.argv[1:], "environment": dict(os.environ)}
    with open(os.environ["FAKE_VLLM_STARTS"], "a") as starts:
        starts.write(json.dumps(record) + "\n")
    if FAULT == "crashes":
        print("WARNING this can cause `OSError: too many files`\nValueError: no room for the cache")
        sys.exit("a line of traceback\n" * 40 + "RuntimeError: see above")
    if FAULT == "hangs":
        time.sleep(60)
    where = dict(each[2:].split("=") for each in sys.argv[-2:])
    ThreadingHTTPServer((where["host"], int(where["port"])), Handler).serve_forever()


if __name__ == "__main__":
    main()
