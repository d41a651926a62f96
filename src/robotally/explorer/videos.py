"""Find the video file of an episode. No other file is ever served."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from robotally.core.errors import InputError
from robotally.episodes.fields import FILE
from robotally.renderers.video_links import resolve_video_link

# By offset and signature. A sheet can name any file, so the content decides, not the suffix.
_MEDIA_TYPES = {(4, b"ftyp"): "video/mp4", (0, b"\x1a\x45\xdf\xa3"): "video/webm"}


class Video(NamedTuple):
    """An episode's part of a video file. `end_s` is None if it lasts to the end of the file."""

    path: Path
    media_type: str
    start_s: float
    end_s: float | None


def find_video(row: Mapping[str, Any]) -> Video:
    """Return the video of the episode `row`, or raise an `InputError` that names no path."""
    try:
        link = resolve_video_link(row["video"] or "", row[FILE], Path.cwd())
        if link is None:
            raise InputError("The video file does not exist.", code="video_missing")
        if link == row["video"] and "://" in link:
            cause = "The video is a web address, and the explorer plays only local files."
            raise InputError(cause, code="video_remote")
        parts = urlsplit(link)
        path = Path(url2pathname(parts.path))
        with path.open("rb") as stream:
            header = stream.read(8)
    except OSError as error:
        cause = f"Cannot read the video: {error.strerror}."
        raise InputError(cause, code="video_missing") from error
    for (offset, signature), media_type in _MEDIA_TYPES.items():
        if header.startswith(signature, offset):
            return Video(path, media_type, *_parse_interval(parts.fragment))
    cause = "The video is not an MP4 or WebM file, so a browser cannot play it."
    raise InputError(cause, "Convert it, or download it in full.", code="video_unplayable")


def _parse_interval(fragment: str) -> tuple[float, float | None]:
    start, _, end = fragment.removeprefix("t=").partition(",")
    try:
        return float(start or 0), float(end) if end else None
    except ValueError:
        cause = "The video's time range is not of the form #t=START,END."
        raise InputError(cause, code="video_unplayable") from None
