"""A server of this process's own, on a free port of the loopback interface."""

import html
import json
import subprocess
import threading
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from . import _process
from ._errors import DatabaseError, InputError, NotFoundError, PausedError, ThroughlineError

ERRORS: dict[int, type[ThroughlineError]] = {
    400: InputError,
    403: InputError,
    404: NotFoundError,
    409: PausedError,
    422: InputError,
    503: DatabaseError,
}


class Server:
    """Runs until it is closed, or until this process ends."""

    def __init__(self, *options: str, port: int = 0, variables: Mapping[str, str] | None = None) -> None:
        arguments = ["serve", f"--listen=127.0.0.1:{port}", *options]
        self._child = _process.start(arguments, subprocess.DEVNULL, subprocess.PIPE, variables)
        assert self._child.stderr
        outcome, events = _process.Outcome(), _process.events(self._child.stderr)
        try:
            for event in events:
                if event["event"] == "serving":
                    self._serving = event
                    break
                outcome.add(event)
            else:
                raise outcome.exception(self._child.wait())
        except BaseException:
            self.close()
            raise
        # The server would block if nobody read its later notes.
        threading.Thread(target=deque, args=(events, 0), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the server, which frees any model that it has loaded."""
        _process.stop(self._child)


class Api(Server):
    """A server for calls to the HTTP API. It takes no queued runs."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        super().__init__("--no-worker", variables=variables)
        # A proxy from the environment must never see the token.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(self, method: str, route: str, body: object = None) -> bytes:
        headers = {"Authorization": f"Bearer {self._serving['token']}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self._serving['url']}/api/{route}", data, headers, method=method)
        try:
            with self._opener.open(request) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            raise ERRORS.get(error.code, ThroughlineError)(json.load(error)["error"]) from None
        except OSError as error:
            raise ThroughlineError(f"throughline stopped answering, perhaps for lack of memory: {error}") from None

    def json(self, method: str, route: str, body: object = None) -> Any:
        return json.loads(self.request(method, route, body))


class Dashboard(Server):
    """Starts the dashboard, as `throughline serve` does. It runs until `close`, or until Python exits."""

    def __init__(self, port: int = 0) -> None:
        super().__init__(port=port)

    @property
    def url(self) -> str:
        """The address to open. Where the system cannot identify your account, it holds a token, so keep it private."""
        entrance = f"/enter/{self._serving['token']}" if self._serving["needs_token"] else ""
        return f"{self._serving['url']}{entrance}"

    def __repr__(self) -> str:
        return f"Throughline is at {self.url}"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank">Open the dashboard</a>'
