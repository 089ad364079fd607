"""Keep other users of the computer, and other sites in the browser, out of the review page."""

import re
import secrets

from flask import Flask, Response, request
from flask.typing import ResponseReturnValue

# Any port is accepted, since an SSH tunnel may forward another one.
LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # keeps source frames out of the browser's disk cache
}


def restrict_access(app: Flask, token: str) -> None:
    """The token is in the path, because a browser would send a cookie to every port of the host."""

    @app.before_request
    def validate_request() -> ResponseReturnValue | None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not LOOPBACK_HOST_PATTERN.fullmatch(host):  # DNS rebinding
            return {"error": "the Host header is not a loopback address"}, 403
        if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
            return {"error": "the Origin header is not that of this page"}, 403
        if not secrets.compare_digest(request.path.split("/")[1].encode(errors="replace"), token.encode()):
            return {"error": "the token is invalid; open the URL that vslot review printed"}, 403
        return None

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        return response
