"""Servers on loopback that refuse every request, and quote all that they were sent as the reason."""

import gzip
import json
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from xml.sax.saxutils import escape

HOST = "127.0.0.1"


class Http(BaseHTTPRequestHandler):
    """The echo stands wherever S3, SES, Slack, OAuth, Snowflake and BigQuery put their reasons."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        echo = f"ECHO {body.decode(errors='replace')} {self.requestline} {self.headers}"
        status, reply = 400, {"error": {"code": 400, "message": echo}, "error_description": echo, "message": echo}
        if "login-request" in self.path or "/slack" in self.path:
            status, reply = 200, {"ok": False, "error": echo, "success": False, "message": echo, "data": {}}
        content = json.dumps(reply)
        if "/s3/aws4_request" in self.headers.get("Authorization", ""):
            status, content = 403, f"<Error><Code>AccessDenied</Code><Message>{escape(echo)}</Message></Error>"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(content.encode()))
        self.end_headers()
        self.wfile.write(content.encode())

    do_GET = do_POST = do_PUT = do_HEAD = do_OPTIONS = answer

    def log_message(self, *_):
        pass


class Smtp(socketserver.StreamRequestHandler):
    """It takes any login, so that the refusal that follows can quote it."""

    def handle(self):
        heard = []
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            heard.append(line.strip())
            replies = {b"EHLO": b"250-hello\r\n250 AUTH PLAIN XOAUTH2", b"AUTH": b"235 welcome", b"QUIT": b"221 bye"}
            self.wfile.write(replies.get(line[:4].upper(), b"550 ECHO " + b" ".join(heard)) + b"\r\n")


class Imap(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"* OK ready\r\n")
        for line in self.rfile:
            tag, command = line.split()[:2]
            if command == b"CAPABILITY":
                self.wfile.write(b"* CAPABILITY IMAP4rev1 AUTH=PLAIN AUTH=XOAUTH2\r\n%b OK\r\n" % tag)
                continue
            self.wfile.write(b"+ \r\n")
            self.wfile.write(tag + b" NO ECHO " + self.rfile.readline())


class Postgres(socketserver.StreamRequestHandler):
    """It asks for the password in the clear."""

    def read(self):
        return self.rfile.read(struct.unpack("!I", self.rfile.read(4))[0] - 4)

    def handle(self):
        while len(start := self.read()) == 4:  # A request for encryption.
            self.wfile.write(b"N")
        self.wfile.write(b"R" + struct.pack("!II", 8, 3))
        password = self.read() if self.rfile.read(1) else b""
        fields = b"SFATAL\0C28P01\0Mauthentication failed: ECHO " + (start[4:] + password).replace(b"\0", b" ")
        self.wfile.write(b"E" + struct.pack("!I", len(fields) + 6) + fields + b"\0\0")


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def finish_request(self, *arguments):
        with suppress(OSError, struct.error):  # The client has gone.
            super().finish_request(*arguments)


@contextmanager
def refusing():
    """Yields a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


@contextmanager
def listening(handler):
    """Yields its port."""
    with _Server((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
