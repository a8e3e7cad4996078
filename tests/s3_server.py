"""An S3 server on loopback: moto, with delays, refusals and 503s added on request."""

import logging
import os
import random
import socket
import time

SECRET = "a-secret-that-must-not-leak"
_FAILURES = {503: ("503 Slow Down", "SlowDown"), 429: ("429 Too Many Requests", "TooManyRequests")}
_SIGNED = "AWS4-HMAC-SHA256 Credential=testing/20200101/us-east-1/s3/aws4_request"


class Server:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._chance = random.Random(0)
        self.requests, self.refused, self.failure_rate = [], 0, 0
        self.delay = 0
        self.failure = 503
        """What a failing request gets: 503, 429 or "reset"."""
        self.on_request = lambda: None
        self.denies = lambda method, path, is_signed: not is_signed
        self.forbidden = None
        """Requests for videos get this error code."""
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("AWS_")
        } | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.http.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }

    def _answer(self, request, respond):
        asked = request["REQUEST_METHOD"], request["PATH_INFO"]
        self.requests.append(asked)
        self.on_request()
        time.sleep(self.delay)
        is_denied = self.denies(*asked, "HTTP_AUTHORIZATION" in request)
        if is_denied or (self.forbidden and request["PATH_INFO"].endswith((".mp4", ".mkv"))):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            code = self.forbidden or "AccessDenied"
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            body = f"<Error><Code>{code}</Code><Message>No</Message></Error>"
            return [] if request["REQUEST_METHOD"] == "HEAD" else [body.encode()]
        if self._chance.random() >= self.failure_rate:
            # Who may do what is up to `denies`, so moto is to take every request for its owner's.
            request.setdefault("HTTP_AUTHORIZATION", _SIGNED)
            return self._moto(request, respond)
        self.refused += 1
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        if self.failure == "reset":
            request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        status, code = _FAILURES.get(self.failure, _FAILURES[503])
        respond(status, [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>Slow down</Message></Error>".encode()]
