"""Access control and security headers: Host, Origin and token checks, and the CSP."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sepset.explorer.auth_token import AuthToken

# Any port is accepted, because an SSH tunnel may forward from a different one.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")

_BASE_CSP = "default-src 'none'; base-uri 'none'; form-action 'none'"
_PAGE_CSP = (
    f"{_BASE_CSP}; frame-ancestors 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; frame-src 'self'"
)
# A derivation has inline styles, so it is shown in an iframe that cannot run scripts.
_CSP_BY_PATH = {"/steps.html": f"{_BASE_CSP}; frame-ancestors 'self'; style-src 'unsafe-inline'"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
}


class SecurityMiddleware:
    """Rejects unauthorised requests, and adds security headers to every response."""

    def __init__(self, app: ASGIApp, token: AuthToken) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = _CSP_BY_PATH.get(scope["path"], _PAGE_CSP)
                headers = _HEADERS | {"Content-Security-Policy": policy}
                if scope["path"] == "/icon.png":  # requested at each change of the URL's fragment
                    headers["Cache-Control"] = "max-age=86400"
                MutableHeaders(scope=message).update(headers)
            await send(message)

        error = _check_access(scope, self._token)
        app = self._app if error is None else PlainTextResponse(error, 403)
        await app(scope, receive, send_with_headers)


def _check_access(scope: Scope, token: AuthToken) -> str | None:
    """The reason to reject the request, or None if it is authorised."""
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not _LOOPBACK_HOST.fullmatch(host):  # prevents DNS rebinding
        return "the Host header must be 127.0.0.1 or localhost"
    if headers.get("origin") not in (None, f"http://{host}"):
        return "the Origin header must be the explorer's own origin"
    # Static files need no token, because they contain no data of the network.
    is_api_request = scope["path"].startswith("/api/")
    if is_api_request and not token.verify_header(headers.get("authorization", "")):
        return "the access key is missing or invalid; open the URL that sepset printed at start-up"
    return None
