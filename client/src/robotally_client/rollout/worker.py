"""The entry point of a worker process."""

import itertools
import mmap
import os
import sys

from robotally_client.errors import InputError
from robotally_client.ipc import serve_requests
from robotally_client.rollout.episode_runner import EpisodeRunner
from robotally_client.rollout.protocol import (
    CALL_STATUS,
    ErrorReply,
    Reply,
    Request,
    StartReply,
    StartRequest,
    decode_request,
    encode_message,
)


class _RequestHandler:
    _runner: EpisodeRunner

    def __init__(self, call_status_file: str) -> None:
        self._call_status = mmap.mmap(os.open(call_status_file, os.O_RDWR), CALL_STATUS.size)
        self._call_indices = itertools.count()

    def handle_payload(self, payload: object) -> object:
        try:
            reply = self._handle_request(decode_request(payload))
        except InputError as error:
            reply = ErrorReply(error.cause, error.remedy, error.code, error.values)
        return encode_message(reply)

    def _handle_request(self, request: Request) -> Reply:
        if isinstance(request, StartRequest):
            self._runner = EpisodeRunner(request.study, self._set_watchdog)
            return StartReply(self._runner.task_labels)
        return self._runner.run_episode(request.job, request.fields)

    def _set_watchdog(self, timeout_s: float) -> None:
        self._call_status[:] = CALL_STATUS.pack(next(self._call_indices), timeout_s)


def main(module_directory: str, call_status_file: str) -> None:
    """Serve the runner's requests, with the study's modules importable from `module_directory`."""
    sys.path.insert(0, module_directory)
    serve_requests(_RequestHandler(call_status_file).handle_payload)
