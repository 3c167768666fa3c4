"""Who may ask the web server for what.

A cookie only lets a browser look. Each switch takes the password again, since a touch panel is shared.
"""

import hmac
import json
import socket
import time
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote, unquote, urlencode

from aiohttp import web

from millside.config.links import Web
from millside.frontend.controls import Controls
from millside.frontend.users import User
from millside.system.files import write_atomically

COOKIE_LIFE_S = 30 * 86400
FOR_MACHINES = {"/metrics", "/health"}
LINKED = ("/coils", "/results")  # pages that people pass on
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _signature(user: User, expires: str) -> str:
    """Keyed by the stored hash, so it outlasts a restart, and ends with the user or the password."""
    return hmac.new(user.scrypt.encode(), f"{user.name} {expires}".encode(), "sha256").hexdigest()


class Access:
    def __init__(self, settings: Web, controls: Controls) -> None:
        self.settings = settings
        self.controls = controls
        self.names = {"localhost", socket.gethostname().lower(), *settings.names}
        self.cookie = f"millside-{settings.port}"  # browsers share cookies between the lines of one IPC
        self.logouts_path = controls.line.state_dir / "logouts.json"
        self.logouts: dict[str, float] = {}  # each ended cookie's signature, and when it would have expired
        with suppress(OSError, ValueError, TypeError):
            self.logouts = dict(json.loads(self.logouts_path.read_bytes()))

    async def check(self, request: web.Request) -> None:
        if not self._our_name(request):
            raise web.HTTPMisdirectedRequest(text="Unknown host name. An engineer can add it to web.names.")
        if request.method not in ("GET", "HEAD") and not self._same_origin(request):
            raise web.HTTPForbidden(text="Refused: the request came from another site.")
        open_to_all = request.path == "/login" or request.match_info.route.name == "static"
        if open_to_all or not self.settings.needs_login or self.viewer(request):
            return
        if request.path in FOR_MACHINES:
            await self._basic_login(request)
        else:
            is_link = request.path.startswith(LINKED)
            raise web.HTTPSeeOther(f"/login?{urlencode({'next': request.raw_path})}" if is_link else "/login")

    def _our_name(self, request: web.Request) -> bool:
        """Another site can point a name of its own at this address, and would then be its own origin.

        Under that name, it has neither our certificate nor a login's cookie. Both together protect enough.
        """
        if self.settings.cert_file and self.settings.needs_login:
            return True
        with suppress(ValueError):
            name = request.url.host or ""
            return name in self.names or bool(ip_address(name))
        return False

    def _same_origin(self, request: web.Request) -> bool:
        origin = request.headers.get("Origin")  # browsers always send it with a POST
        return origin is None or origin.partition("://")[2] == request.host

    async def _basic_login(self, request: web.Request) -> None:
        try:
            name, password = b64decode(request.headers.get("Authorization", "")[6:]).decode().split(":", 1)
        except ValueError:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="Millside"'}) from None
        await self.controls.log_in(name, password, request.remote or "")

    def viewer(self, request: web.Request) -> User | None:
        with suppress(ValueError, TypeError):
            name, expires, signature = request.cookies.get(self.cookie, "").split("/")
            user = self.controls.users.read().get(unquote(name))
            genuine = user and hmac.compare_digest(_signature(user, expires), signature)
            if genuine and float(expires) > time.time() and signature not in self.logouts:
                return user
        return None

    async def log_out(self, request: web.Request) -> web.Response:
        """Ends this login for good, since someone may have kept a copy of its cookie."""
        response = web.Response(status=303, headers={"Location": "/login"})
        response.del_cookie(self.cookie)
        if self.viewer(request):
            _, expires, signature = request.cookies[self.cookie].split("/")
            self.logouts = {ended: until for ended, until in self.logouts.items() if until > time.time()}
            self.logouts[signature] = float(expires)
            with suppress(OSError):  # on a full disk, it holds until the next restart
                write_atomically(self.logouts_path, json.dumps(self.logouts).encode())
        return response

    def let_in(self, user: User, page: str) -> web.Response:
        response = web.Response(status=303, headers={"Location": page})
        expires = f"{time.time() + COOKIE_LIFE_S:.6f}"  # so exact that no two cookies are the same
        response.set_cookie(
            self.cookie,
            f"{quote(user.name)}/{expires}/{_signature(user, expires)}",
            max_age=COOKIE_LIFE_S,
            httponly=True,
            samesite="Strict",
            secure=self.settings.cert_file is not None,
        )
        return response
