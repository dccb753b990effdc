"""Stands between the coordinator and an agent, to drop, repeat or falsify what they say."""
import http.client
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable, Iterator, Optional

from .lab import Lab, tls, until

Reply = tuple[int, bytes]
# Gets the path and a function that sends the request on. Returns the reply, or None to drop it.
Meddler = Callable[[str, Callable[[], Reply]], Optional[Reply]]


@contextmanager
def agent_behind_proxy(lab: Lab, agent: str, meddle: Meddler) -> Iterator[None]:
    real, as_coordinator = lab.url(agent), tls(lab.identity("coordinator-1"))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))

            def forward() -> Reply:
                connection = http.client.HTTPSConnection(real.removeprefix("https://"), context=as_coordinator)
                connection.request("POST", self.path, body, dict(self.headers))
                response = connection.getresponse()
                return response.status, response.read()

            if reply := meddle(self.path, forward):
                self.send_response(reply[0])
                self.send_header("Content-Length", str(len(reply[1])))
                self.end_headers()
                self.wfile.write(reply[1])

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls(lab.identity(agent), ssl.PROTOCOL_TLS_SERVER).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        try:
            with lab.configured([agent], f'url = "{url}"\n'):
                until(lambda: lab.url(agent) == url, "the agent to give the proxy's address")
                yield
        finally:
            until(lambda: lab.url(agent) == real, "the agent to give its own address")
            server.shutdown()
