"""The HTTP routes. They run in threads, so that reading a trajectory delays no video."""

import asyncio
import os
import threading
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from msgspec import UNSET, UnsetType

from robotally.core.errors import InputError
from robotally.explorer import views
from robotally.explorer.catalog import Catalog
from robotally.explorer.query import Query, parse_query
from robotally.explorer.traces import compute_band
from robotally.explorer.videos import find_video
from robotally.renderers.vega_bundle import get_vega_bundle
from robotally.storage.labels import Outcome, Score, Text
from robotally.web.access import AccessRules
from robotally.web.app import add_static_routes, build_json_response, create_guarded_app, read_body

_MAX_REQUEST_BYTES = 64_000
_STATUS_BY_CODE = {
    "unknown_episode": 404,
    "video_missing": 404,
    "video_remote": 404,
    "video_unplayable": 404,
    "label_file_changed": 409,
    "explorer_restarted": 409,
    "write_failed": 507,
}


class _LabelRequest(msgspec.Struct, forbid_unknown_fields=True):
    """An absent field is unchanged, and null removes its label."""

    instance: str
    outcome: Outcome | UnsetType | None = UNSET
    score: Score | UnsetType | None = UNSET
    failure_mode: Text | UnsetType | None = UNSET
    note: Text | UnsetType | None = UNSET


class _VideoResponse(FileResponse):
    def set_stat_headers(self, stat_result: os.stat_result) -> None:
        """Replace the validators: a file's modification time would reveal the order of running."""
        super().set_stat_headers(stat_result)
        self.headers.update({"last-modified": "Thu, 01 Jan 1970 00:00:00 GMT", "etag": '"0"'})


def create_app(catalog: Catalog, access: AccessRules) -> FastAPI:
    """Serve the page under /, and its data under /api."""
    app = create_guarded_app(
        access, f"robotally-{catalog.instance}", lambda error: _STATUS_BY_CODE.get(error.code, 400)
    )
    source_lock = threading.Lock()  # readers are not thread-safe
    get_bundle = cache(get_vega_bundle)

    def get_query(request: Request) -> Query:
        return parse_query(catalog, request.query_params.multi_items())

    @app.get("/api/summary")
    def get_summary() -> Response:
        return build_json_response(views.build_summary(catalog))

    @app.get("/api/episodes")
    def get_page(request: Request, page: int = 1) -> Response:
        return build_json_response(views.build_page(catalog, get_query(request), page))

    @app.get("/api/values")
    def get_values(request: Request, column: str, text: str = "") -> Response:
        counts = views.build_value_counts(catalog, get_query(request), column, text)
        return build_json_response(counts)

    @app.get("/api/episodes/{episode_id}")
    def get_episode(request: Request, episode_id: int) -> Response:
        with source_lock:
            return build_json_response(views.build_episode(catalog, get_query(request), episode_id))

    @app.get("/api/episodes/{episode_id}/band")
    def get_band(episode_id: int) -> Response:
        catalog.get_row(episode_id)
        try:
            with source_lock:
                return build_json_response(compute_band(catalog, episode_id))
        except InputError, OSError:
            # The page of the faulty episode shows the cause, which may name its file.
            return build_json_response({"error": "Cannot read a baseline trajectory."}, 500)

    @app.get("/api/episodes/{episode_id}/video")
    def get_video(episode_id: int) -> Response:
        video = find_video(catalog.get_row(episode_id))
        return _VideoResponse(video.path, media_type=video.media_type)

    @app.post("/api/episodes/{episode_id}/labels")
    async def post_labels(request: Request, episode_id: int) -> Response:
        body = await read_body(request, _decode_label_request, _MAX_REQUEST_BYTES)
        if body.pop("instance") != catalog.instance:
            cause = "The explorer was restarted after this episode was opened."
            raise InputError(cause, "Reload the page.", code="explorer_restarted")
        await asyncio.to_thread(catalog.save_labels, episode_id, body)
        return build_json_response(views.build_label_state(catalog, episode_id))

    @app.get("/vega.js")
    def get_chart_libraries() -> Response:
        return Response(get_bundle(), media_type="text/javascript")

    add_static_routes(app, files(__package__).joinpath("page"))
    return app


def _decode_label_request(content: bytearray) -> dict[str, Any]:
    body: dict[str, Any] = msgspec.to_builtins(msgspec.json.decode(content, type=_LabelRequest))
    return body
