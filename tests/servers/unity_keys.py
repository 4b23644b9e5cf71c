"""The temporary credentials that the mock of Unity Catalog vends, and a gate before S3 that enforces them.

Azurite checks a SAS itself. SeaweedFS knows only lasting keys, so the gate checks the vended token of each request, as
Amazon or Google would, and then reads from the public bucket.
"""

import base64
import hashlib
import hmac
import http.client
import secrets
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any, ClassVar
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

Json = dict[str, Any]

# Azurite's published key.
AZURE_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
SAS_VERSION = "2018-11-09"


@dataclass
class Loan:
    folder: str
    expires_at: float
    requests_left: int


def container_sas(account: str, container: str, expires_at: float) -> str:
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expires_at))
    signed = ["rl", "", expiry, f"/blob/{account}/{container}", "", "", "", SAS_VERSION, "c", *[""] * 6]
    signature = hmac.digest(base64.b64decode(AZURE_KEY), "\n".join(signed).encode(), hashlib.sha256)
    return urlencode({"sv": SAS_VERSION, "sr": "c", "sp": "rl", "se": expiry, "sig": base64.b64encode(signature)})


class Vendor:
    def __init__(self) -> None:
        self.loans: dict[str, Loan] = {}
        self.lock = threading.Lock()
        self.expired_requests = 0

    def vend(self, location: str, seconds: float, requests: int) -> Json:
        """Credentials that last so many seconds. At the gate they also end, unannounced, after so many requests."""
        url = urlsplit(location)
        expires_at = time.time() + seconds
        token = f"vended-{secrets.token_hex(8)}"
        self.loans[token] = Loan(url.netloc + url.path, expires_at, requests)
        common = {"expiration_time": int(expires_at * 1000), "url": location}
        match url.scheme:
            case "s3":
                keys = {"access_key_id": "vended-id", "secret_access_key": "vended-secret", "session_token": token}
                return {"aws_temp_credentials": keys, **common}
            case "gs":
                return {"gcp_oauth_token": {"oauth_token": token}, **common}
            case "abfs" | "abfss":
                container, host = url.netloc.split("@")
                sas = container_sas(host.split(".")[0], container, expires_at)
                return {"azure_user_delegation_sas": {"sas_token": sas}, **common}
            case _:
                return {}

    def refusal(self, token: str, target: str) -> tuple[int, str] | None:
        """The status and S3's code with which a request for a path is refused, if it is."""
        with self.lock:
            loan = self.loans.get(token)
            if loan is None or not f"{target}/".startswith(f"{loan.folder}/"):
                return 403, "AccessDenied"
            loan.requests_left -= 1
            if loan.requests_left < 0 or time.time() > loan.expires_at:
                self.expired_requests += 1
                return 400, "ExpiredToken"
            return None


class Gate(BaseHTTPRequestHandler):
    vendor: ClassVar[Vendor]
    upstream: ClassVar[str]

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        prefix = parse_qs(url.query).get("prefix", [""])[0]
        target = f"{unquote(url.path).strip('/')}/{prefix}".rstrip("/")
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if refusal := self.vendor.refusal(self.headers.get("x-amz-security-token", bearer), target):
            status, code = refusal
            body = f"<Error><Code>{code}</Code></Error>".encode()
            self.answer(status, [("Content-Length", str(len(body)))], body)
            return

        connection = http.client.HTTPConnection(urlsplit(self.upstream).netloc)
        passed = {name: self.headers[name] for name in ("Range", "If-Match") if name in self.headers}
        connection.request(self.command, self.path, headers=passed)
        response = connection.getresponse()
        headers = [header for header in response.getheaders() if header[0].lower() != "transfer-encoding"]
        self.answer(response.status, headers, response.read())
        connection.close()

    do_HEAD = do_GET

    def answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
