"""The request loop of a child process, over its standard input and output.

The parent's side is `robotally.core.parallel.child_process`.
"""

import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, NoReturn

# Fixed, because the parent and the child can run different Python versions.
PICKLE_PROTOCOL = 5
# Separates the replies from anything that a launcher script prints at start-up.
READY_LINE = b"robotally child process ready\n"


def send_message(stream: IO[bytes], message: object) -> None:
    """Pickle `message` to `stream`, and flush it."""
    pickle.dump(message, stream, PICKLE_PROTOCOL)
    stream.flush()


def serve_requests(handle_request: Callable[[Any], object]) -> NoReturn:
    """Reply to each request with `handle_request(request)`. Exit when the parent does."""
    # Policies and libraries print and prompt, so detach the standard streams from the pipes.
    request_stream, reply_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    reply_stream.write(READY_LINE)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_stream, requests), daemon=True).start()
    while True:
        reply = handle_request(requests.get())
        sys.stdout.flush()
        send_message(reply_stream, reply)


def _read_requests(stream: IO[bytes], requests: queue.SimpleQueue[Any]) -> None:
    """Queue requests until end of file, which occurs even if the parent is killed; then exit."""
    try:
        while True:
            requests.put(pickle.load(stream))
    except Exception as error:
        if not isinstance(error, EOFError):
            sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)
