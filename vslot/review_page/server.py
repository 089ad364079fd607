"""The HTTP server of the review page, on loopback."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Thread

from werkzeug.serving import WSGIRequestHandler, make_server

from vslot.errors import VslotError
from vslot.review_page.app import create_app
from vslot.review_page.jobs import JobRunner
from vslot.video.selection import Input

LOOPBACK_ADDRESS = "127.0.0.1"


class _SilentRequestHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The default prints a line per frame."""


@contextmanager
def serve_review_page(runs: dict[str, Path], source: Input | None = None, port: int = 0) -> Iterator[str]:
    """Serve in background threads, and yield the page's URL. Port 0 selects a free port."""
    if not 0 <= port < 2**16:
        raise VslotError(f"--port: must be from 0 to 65535, not {port}")
    token = secrets.token_urlsafe(24)
    try:  # Werkzeug would exit the process if it failed to bind
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise VslotError(f"--port: cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
    with listener, closing(JobRunner()) as jobs:
        server = make_server(
            LOOPBACK_ADDRESS,
            port,
            create_app(runs, source, token, jobs),
            threaded=True,
            request_handler=_SilentRequestHandler,
            fd=listener.fileno(),
        )
        thread = Thread(target=server.serve_forever, daemon=True)
        thread.start()
        try:
            yield f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/{token}/"
        finally:
            server.shutdown()
            thread.join()
