"""The token that admits a browser to a server's pages: first in a link, then in a cookie."""

from __future__ import annotations

import hashlib
import hmac
import os
import re
import secrets
from urllib.parse import urlsplit

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from bgs.errors import UsageError

PAGE = "bgs"  # the review page's folder in a scheduler's dashboard
PLUGIN = "bgs-page"  # the name of the scheduler plug-in that serves it
VARIABLE = "BGS_PAGE_TOKEN"
REFUSAL = "this page needs its token: open the whole link that bgs printed"


def with_token(url: str, token: str) -> str:
    """`url` as a link that admits whoever opens it."""
    parts = urlsplit(url)
    return parts._replace(query=f"{parts.query}&token={token}".lstrip("&")).geturl() if token else url


class Access:
    """One server's token: random, unless `BGS_PAGE_TOKEN` gives one or is `off`, which makes it empty."""

    def __init__(self) -> None:
        given = os.environ.get(VARIABLE) or secrets.token_hex(16)
        if not re.fullmatch(r"off|[A-Za-z0-9_-]{16,200}", given):
            raise UsageError(f"{VARIABLE} must be `off`, or 16 to 200 letters, digits, - and _")
        self.token = "" if given == "off" else given
        # Browsers share a host's cookies among its ports, so each token has a name of its own.
        self._cookie = f"bgs-{hashlib.sha256(self.token.encode()).hexdigest()[:10]}"

    def admits(self, request: HTTPServerRequest) -> bool:
        """Whether the request carries the token. Its `uri`, which Tornado logs, loses the query."""
        if "token" in request.query_arguments:
            request.uri = request.path
        cookie = request.cookies.get(self._cookie)
        return not self.token or self.in_link(request) or bool(cookie and self._is(cookie.value.encode()))

    def in_link(self, request: HTTPServerRequest) -> bool:
        """Whether the request's address holds the token."""
        return bool(self.token) and any(map(self._is, request.query_arguments.get("token", ())))

    def set_cookie(self, handler: RequestHandler) -> None:
        """Have the browser send the token from now on, if it came in the link."""
        if self.in_link(handler.request):
            secure = {"secure": True} if handler.request.protocol == "https" else {}
            handler.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax", **secure)  # type: ignore[arg-type]

    def _is(self, offered: bytes) -> bool:
        return hmac.compare_digest(offered, self.token.encode())
