"""Calls the coordinators' API, over mutual TLS."""
import http.client
import json
import os
import ssl
import urllib.parse
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Optional

from cryptography import x509
from cryptography.hazmat.primitives import serialization

Json = dict[str, Any]
PLANNING_SECONDS = 600


class Refused(Exception):
    """The leader said no, and did nothing."""

    def __init__(self, problem: Json) -> None:
        super().__init__(f"{problem['message']}. {problem['remedy']}".strip())
        self.problem = problem
        self.code: str = problem["code"]


class Unavailable(Exception):
    """No leader gave an answer. The request may have taken effect."""
    code = "unreachable"


class Client:
    def __init__(self, coordinators: list[str], identity: str) -> None:
        if not coordinators:
            raise ValueError("[poolshift] coordinators is not set")
        self._urls = list(coordinators)
        self._identity = Path(identity)
        self._context()

    def call(self, method: str, route: str, body: Optional[Json] = None, key: str = "") -> Json:
        failures = []
        for url in list(self._urls):
            try:
                status, reply = self._send(url, method, route, body, key)
            except (OSError, ValueError, http.client.HTTPException) as error:
                failures.append(f"{url}: {error}")
                continue
            # A 403 comes before the request is read, so an earlier try may still have taken effect.
            if status in (307, 403) or status >= 500:
                failures.append(f"{url}: {reply['error']['message']}")
                continue
            self._urls = [url] + [other for other in self._urls if other != url]
            if status >= 400:
                raise Refused(reply["error"])
            return reply
        raise Unavailable("; ".join(failures))

    def name(self) -> str:
        own = x509.load_pem_x509_certificate((self._identity / "cert.pem").read_bytes())
        return str(own.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value)

    def renew_if_due(self) -> None:
        """Renews the certificate at two thirds of its life, and when the authority has been replaced."""
        if not os.access(self._identity, os.W_OK):
            return
        own = x509.load_pem_x509_certificate((self._identity / "cert.pem").read_bytes())
        # From its release 42 on, cryptography warns at each use of the older names.
        start, end = ((getattr(own, f"{name}_utc", None) or getattr(own, name)).replace(tzinfo=timezone.utc)
                      for name in ("not_valid_before", "not_valid_after"))
        trusted = (self._identity / "ca.pem").read_text()
        due = datetime.now(timezone.utc) >= end - (end - start) / 3
        if not due and self.call("GET", "/v1/leader").get("authorities", trusted) == trusted:
            return
        key = own.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        renewed = self.call("POST", "/v1/renew", {"public_key": key.decode()})
        self._replace("cert.pem", renewed["certificate"])
        # ca.pem is written last, since an up-to-date ca.pem is taken to mean an up-to-date certificate.
        if "authorities" in renewed:
            self._replace("ca.pem", renewed["authorities"])

    def _replace(self, name: str, text: str) -> None:
        draft = self._identity / f"{name}.{os.getpid()}"
        with draft.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._identity / name)

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # `_send` checks the peer's role instead of its name.
        context.check_hostname = False
        context.load_verify_locations(self._identity / "ca.pem")
        context.load_cert_chain(self._identity / "cert.pem", self._identity / "key.pem")
        return context

    def _send(self, url: str, method: str, route: str, body: Optional[Json], key: str) -> tuple[int, Json]:
        connection = http.client.HTTPSConnection(urllib.parse.urlsplit(url).netloc, timeout=5, context=self._context())
        try:
            connection.connect()
            peer: Any = connection.sock.getpeercert()
            subject = [pair for part in peer["subject"] for pair in part]
            if [value for field, value in subject if field == "organizationalUnitName"] != ["coordinator"]:
                raise ValueError("it is no coordinator")
            connection.sock.settimeout(PLANNING_SECONDS if key else 15)
            connection.request(method, route, None if body is None else json.dumps(body),
                               {"Idempotency-Key": key} if key else {})
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()
