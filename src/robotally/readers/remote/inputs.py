"""The hook through which `read` accepts URLs. Nothing else in this package loads without one."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

import polars as pl

from robotally.core.errors import InputError
from robotally.core.urls import is_url
from robotally.episodes.collection import Episodes

VIDEOS_VARIABLE = "ROBOTALLY_REMOTE_VIDEOS"
_PATH_OPTIONS = ("labels", "events")


def accept_urls[**Parameters](
    read: Callable[Parameters, Episodes],
) -> Callable[Parameters, Episodes]:
    """Make `read` accept a URL as a positional argument, as `labels` and as `events`."""

    @wraps(read)
    def read_local_copies(*paths: Any, **options: Any) -> Episodes:
        urls = [str(value) for value in (*paths, *map(options.get, _PATH_OPTIONS)) if is_url(value)]
        if not urls:
            return read(*paths, **options)
        from robotally.readers.remote.location import parse_location
        from robotally.readers.remote.mirror import update_mirror

        locations = {url: parse_location(url) for url in urls}
        for location in locations.values():
            if location.path.suffix.lower() == ".toml":  # it could name any local file
                cause, remedy = "A remote configuration is not read.", "Download and review it."
                raise InputError(cause, remedy, location.url, code="remote_config")
        include_videos = os.environ.get(VIDEOS_VARIABLE) == "1"
        copies = {
            url: update_mirror(location, include_videos) for url, location in locations.items()
        }

        def get_local_path(value: Any) -> Any:
            return copies[value].path if is_url(value) else value

        options |= {
            name: get_local_path(options[name]) for name in _PATH_OPTIONS if name in options
        }
        local_paths: Any = map(get_local_path, paths)
        episodes = read(*local_paths, **options)
        diagnostics = [diagnostic for copy in copies.values() for diagnostic in copy.diagnostics]
        video_urls = {
            k: url for copy in copies.values() for k, url in copy.placeholder_urls.items()
        }
        return replace(
            episodes,
            table=_replace_video_placeholders(episodes.table, video_urls),
            diagnostics=[*episodes.diagnostics, *diagnostics],
        )

    return read_local_copies


def _replace_video_placeholders(table: pl.DataFrame, urls: Mapping[str, str]) -> pl.DataFrame:
    """Point `video` at the remote file, and keep its `#t=from,to` fragment."""
    fragment = r"#t=[\d.,]+$"
    file = pl.col("video").str.replace(fragment, "").replace(urls)
    return table.with_columns(video=file + pl.col("video").str.extract(fragment, 0).fill_null(""))
