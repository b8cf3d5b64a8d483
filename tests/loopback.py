"""A file server on this machine that can cut a file off or corrupt it."""

import math
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def serving(files, cut=(), corrupt=(), busy=(), times=math.inf):
    """Yields the server's address and the list of paths requested from it. Each fault happens `times` times."""
    requested = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            requested.append(name)
            if name not in files:
                self.send_error(404)
                return
            faulty = requested.count(name) <= times
            if faulty and name in busy:
                self.send_error(503)
                return
            body = files[name][::-1] if faulty and name in corrupt else files[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if faulty and name in cut else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", requested
        finally:
            server.shutdown()
