"""Access control: Host and Origin checks, token authentication and security headers."""

import hashlib
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as BaseResponse

from onocap.errors import InputError

COOKIE_MAX_AGE_SECONDS = 30 * 24 * 3600
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_-]{16,}")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class AccessPolicy:
    host: str = "127.0.0.1"
    token: str | None = None
    allowed_hosts: Sequence[str] = ()  # additional values that the Host header may have

    def __post_init__(self) -> None:
        example = f"for example --token t{secrets.token_urlsafe(16)}"
        if self.token is None and not self.is_local_only:
            raise InputError(f"a non-loopback --host or --allow-host requires a token, {example}")
        if self.token is not None and not _TOKEN_PATTERN.fullmatch(self.token):
            raise InputError(f"the token must be at least 16 letters, digits, - or _, {example}")

    @property
    def is_local_only(self) -> bool:
        return _is_loopback(self.host) and not self.allowed_hosts

    def get_url(self, port: int) -> str:
        address = _parse_ip_address(self.host)
        host = socket.gethostname() if address and address.is_unspecified else self.host
        host = self.allowed_hosts[0] if self.allowed_hosts else f"[{host}]" if ":" in host else host
        return f"http://{host}:{port}/" + (f"?token={self.token}" if self.token else "")

    def register_hooks(self, app: Flask) -> None:
        app.before_request(self._check_origin)
        app.before_request(self._check_token)
        app.after_request(_add_security_headers)

    def _check_origin(self) -> None:
        if not self._is_allowed_host(re.sub(r":\d+$", "", request.host).strip("[]").lower()):
            abort(403, "Unknown host name. Start the server with --allow-host for it.")
        origin, fetch_site = request.origin, request.headers.get("Sec-Fetch-Site", "none")
        is_cross_origin = origin is not None and origin.partition("://")[2] != request.host
        # Allow cross-site navigation to the page, but no cross-site subresource requests.
        if is_cross_origin or (fetch_site not in ("same-origin", "none") and request.path != "/"):
            abort(403, "Requests from other sites are not allowed.")

    def _is_allowed_host(self, host: str) -> bool:
        """Guard against DNS rebinding, which needs a host name: IP literals are safe."""
        if self.is_local_only:
            return _is_loopback(host)
        host_names = (self.host, socket.gethostname(), "localhost", *self.allowed_hosts)
        return _parse_ip_address(host) is not None or host in map(str.lower, host_names)

    def _check_token(self) -> BaseResponse | None:
        if self.token is None:
            return None
        # Cookies are not isolated by port, so the cookie name depends on the token.
        cookie_name = f"onocap_{hashlib.sha256(self.token.encode()).hexdigest()[:8]}"
        request_token = request.args.get("token") or request.cookies.get(cookie_name, "")
        if not secrets.compare_digest(request_token.encode(), self.token.encode()):
            abort(403, "Open the whole link that the server printed, with its token.")
        if "token" not in request.args:
            return None
        response = redirect("/")  # removes the token from the URL
        response.set_cookie(
            cookie_name, self.token, COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="Lax"
        )
        return response


def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    return response


def _parse_ip_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"
