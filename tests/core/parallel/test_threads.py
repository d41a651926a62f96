import subprocess
import sys
from itertools import count, islice

from robotally.core.parallel.threads import map_in_threads

# The job blocks until the main thread has handled SIGINT.
INTERRUPTED_SCRIPT = """
import signal, threading, time
signal.signal(signal.SIGINT, lambda *arguments: handled.set())
import polars
from robotally.core.parallel.threads import map_in_threads

handled = threading.Event()

def interrupt_main_thread(item):
    time.sleep(0.2)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    return handled.wait(10)

print(*map_in_threads(interrupt_main_thread, [0]))
"""


def test_read_ahead_is_bounded():
    items = count()
    assert list(islice(map_in_threads(str, items, 2), 3)) == ["0", "1", "2"]
    assert next(items) == 3 + 2


def test_sigint_interrupts_the_wait_after_polars_is_imported():
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED_SCRIPT]).strip() == b"True"
