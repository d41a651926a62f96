"""An application whose every route is under the access rules, and helpers for its routes."""

from collections.abc import Callable
from importlib.resources.abc import Traversable
from pathlib import PurePath

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException as StarletteHTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Lifespan, Message, Receive, Scope, Send

from robotally.core.errors import InputError
from robotally.web.access import AccessRules

_COOKIE_MAX_AGE_S = 90 * 24 * 3600
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_JSON = "application/json"


def create_guarded_app(
    access: AccessRules,
    cookie_name: str,
    get_error_status: Callable[[InputError], int],
    lifespan: Lifespan[FastAPI] | None = None,
) -> FastAPI:
    """Create an application without routes, which reports errors as JSON.

    Args:
        access: The rules for every request. Paths under /robot/ require the robot's token.
        cookie_name: The cookie that holds the operator's token.
        get_error_status: Returns the HTTP status of an `InputError` that a route raises.
        lifespan: Runs around the serving of requests.
    """

    async def handle_error(request: Request, error: Exception) -> Response:
        if isinstance(error, StarletteHTTPException):
            return build_json_response({"error": error.detail}, error.status_code)
        if isinstance(error, InputError):
            body = {"error": f"{error.cause} {error.remedy}".strip(), "code": error.code}
            return build_json_response(body, get_error_status(error))
        return build_json_response({"error": "The client disconnected during the request."}, 400)

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    app.add_middleware(_AccessMiddleware, access=access, cookie_name=cookie_name)
    for error_type in (InputError, StarletteHTTPException, ClientDisconnect):
        app.add_exception_handler(error_type, handle_error)
    return app


def add_static_routes(app: FastAPI, directory: Traversable) -> None:
    """Serve the files of `directory` under /. This matches any name, so add it last."""
    static_files = {file.name: file.read_bytes() for file in directory.iterdir()}

    @app.get("/")
    @app.get("/{name}")
    async def get_static_file(name: str = "index.html") -> Response:
        if name not in static_files:
            raise HTTPException(404)
        return Response(static_files[name], media_type=_MEDIA_TYPES.get(PurePath(name).suffix))


def build_json_response(body: object, status: int = 200) -> Response:
    """Encode `body` as JSON. NaN and infinities become null."""
    return Response(msgspec.json.encode(body), status, media_type=_JSON)


async def read_body[Body](
    request: Request,
    decode: Callable[[bytearray], Body],
    max_bytes: int,
    media_type: str = _JSON,
) -> Body:
    """Decode the body of `request`, or respond with status 400, 413 or 415."""
    if request.headers.get("content-type", "").partition(";")[0].strip() != media_type:
        raise HTTPException(415, f"Content-Type must be {media_type}.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(413, f"The body exceeds the limit of {max_bytes:,} bytes.")
    try:
        return decode(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"Invalid request: {str(error)[:200]}") from error


class _AccessMiddleware:
    """Applies the access rules and the response headers to every route."""

    def __init__(self, app: ASGIApp, access: AccessRules, cookie_name: str) -> None:
        self._app, self._access, self._cookie_name = app, access, cookie_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        response = self._check_access(Request(scope)) if scope["type"] == "http" else None
        await (response or self._app)(scope, receive, send_with_headers)

    def _check_access(self, request: Request) -> Response | None:
        """Return a rejection or a redirect, or None to pass `request` to its route."""
        access, headers = self._access, request.headers
        if not access.is_same_origin(headers.get("host", ""), headers.get("origin")):
            return build_json_response(
                {"error": "The Host or Origin header names another site."}, 403
            )
        bearer_token = headers.get("authorization", "").removeprefix("Bearer ")
        if request.scope["path"].startswith("/robot/"):
            if access.is_robot(bearer_token):
                return None
            return build_json_response({"error": "This route requires the robot's token."}, 401)
        token = request.query_params.get("token", "")
        if token and not access.is_loopback and access.is_operator(token):
            # Move the token from the address bar into a cookie that scripts cannot read.
            response = RedirectResponse("/", 303)
            response.set_cookie(
                self._cookie_name, token, _COOKIE_MAX_AGE_S, httponly=True, samesite="lax"
            )
            return response
        if access.is_operator(bearer_token or request.cookies.get(self._cookie_name, "")):
            return None
        message = "Open the link or the QR code that the server printed."
        return build_json_response({"error": message}, 401)
