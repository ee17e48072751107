"""Protecting a server without accounts from other sites' pages."""

import re

from flask import Flask, Response, abort, request

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


def register_security_hooks(app: Flask) -> None:
    """Make `app` reject foreign hosts and cross-site changes, and send restrictive headers."""
    app.before_request(_reject_foreign_requests)
    app.after_request(_add_security_headers)


def _reject_foreign_requests() -> None:
    # DNS rebinding: another site's name that resolves to loopback could otherwise read every page.
    if not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "").lower()):
        abort(400, "This server answers only as 127.0.0.1 or localhost.")
    if request.method not in ("GET", "HEAD"):
        server_origin = f"http://{request.headers['Host']}"
        origin = request.headers.get("Origin") or request.referrer or server_origin
        site = request.headers.get("Sec-Fetch-Site", "same-origin")
        if site != "same-origin" or not f"{origin}/".lower().startswith(
            f"{server_origin}/".lower()
        ):
            abort(403, "Changes are taken only from this server's own pages.")


def _add_security_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
    response.headers.setdefault("Cache-Control", "no-cache")
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    return response
