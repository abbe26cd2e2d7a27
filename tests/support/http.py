"""A small HTTP server on loopback, for the real clients of Slack, Apprise, SES and OAuth to talk to."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

import trustme

DROP = "read the request, then drop the connection"


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    client_port: int

    @property
    def fields(self):
        return json.loads(self.body) if self.body.startswith(b"{") else dict(parse_qsl(self.body.decode()))


class HttpServer:
    """It gives the `planned` answers first, then `usual(request)`: DROP, or a status, a body and perhaps headers.

    A body that is not bytes is sent as JSON.
    """

    def __init__(self, usual=lambda request: (200, {}), ca_file=None):
        self.requests, self.planned, self.usual = [], [], usual
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, self.headers, body, self.client_address[1])
                outer.requests.append(request)
                answer = outer.planned.pop(0) if outer.planned else outer.usual(request)
                if answer == DROP:
                    self.close_connection = True
                    return
                status, content, headers = (*answer, {})[:3]
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    if value is not None:
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_OPTIONS = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if ca_file else 'http'}://{self.host}"
        if ca_file:
            authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.cert_pem.write_to_path(ca_file)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
