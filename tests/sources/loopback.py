"""An HTTP server on loopback that records its requests, and fails when it is told to."""

import contextlib
import http.client
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIECE = 64 << 10


@dataclass
class Request:
    """`sent` counts the bytes of the answer's body."""

    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    sent: int = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def respond(self):
        request = Request(self.command, self.path, self.headers, self.read_body())
        self.server.requests.append(request)
        fault = self.server.fault(request) if callable(self.server.fault) else self.server.fault
        if isinstance(fault, int):
            self.send(request, fault, {"Content-Length": "0"}, [])
        elif fault is None:
            self.send(request, *self.server.answer(request))
        else:
            if fault.endswith("midway"):
                status, headers, pieces = self.server.answer(request)
                body = b"".join(pieces)
                headers["Content-Length"] = str(len(body))
                self.send(request, status, headers, [body[: len(body) // 2]])
            if fault.startswith("stall"):
                self.server.ended.wait()
            self.close_connection = True

    def send(self, request, status, headers, pieces):
        is_chunked = "Content-Length" not in headers and request.method != "HEAD" and status != 204
        self.send_response_only(status)
        for header in (headers | ({"Transfer-Encoding": "chunked"} if is_chunked else {})).items():
            self.send_header(*header)
        self.end_headers()
        for piece in pieces:
            request.sent += len(piece)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if is_chunked else piece)
        self.wfile.write(b"0\r\n\r\n" if is_chunked else b"")

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = respond


class Loopback(ThreadingHTTPServer):
    """Serves inside a `with`. `answer(request)` gives a status, headers and the body's pieces.

    `fault` is None, a status, one of FAULTS, or a function that gives one for each request.
    """

    FAULTS = ("stall", "stall midway", "die", "die midway")
    request_queue_size = socket.SOMAXCONN

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.fault, self.ended = [], None, threading.Event()

    def server_bind(self):
        # The inherited one looks up the host's name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def take(self):
        """The requests since the last call."""
        taken, self.requests = self.requests, []
        return taken

    def moved(self):
        """Takes the requests, and gives the bytes of their answers."""
        return sum(request.sent for request in self.take())


class Proxy(Loopback):
    """Passes requests on with their `Host`, so that signatures hold."""

    def __init__(self, endpoint):
        super().__init__()
        self.host = endpoint.removeprefix("http://")

    def answer(self, request):
        with contextlib.closing(http.client.HTTPConnection(self.host)) as connection:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            response = connection.getresponse()
            headers, body = dict(response.headers), response.read()
        headers.pop("Transfer-Encoding", None)
        return response.status, headers, [body] if body else []
