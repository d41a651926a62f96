"""Links from a page to the videos of episodes."""

import os
import re
from pathlib import Path
from urllib.parse import quote

_WEB_URL = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)
_PATH_AND_FRAGMENT = re.compile(r"(.*?)(#t=[\d.,]+)?", re.DOTALL)


def resolve_video_link(video: str, source_file: str | None, output_directory: Path) -> str | None:
    """Return a web URL, or the path from `output_directory` to an existing file, or else None.

    A relative `video` is resolved against the directory of `source_file`, then against the
    working directory.
    """
    if _WEB_URL.fullmatch(video):
        return video
    match = _PATH_AND_FRAGMENT.fullmatch(video)
    if match is None or video.startswith(("//", "\\\\")):
        return None
    fragment, directory = match[2] or "", output_directory.resolve()
    for path in (Path(source_file or "").parent / match[1], Path(match[1])):
        if path.is_file():
            if path.resolve().drive != directory.drive:
                return path.resolve().as_uri() + fragment
            relative_path = Path(os.path.relpath(path.resolve(), directory)).as_posix()
            return f"./{quote(relative_path, errors='surrogateescape')}{fragment}"
    return None
