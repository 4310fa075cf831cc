"""What the tests of interruption share."""

import os
import signal
import sys
import threading
import time

import pytest

import likely as lk

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, signals or forks")


def assert_interruptible(job):
    """A long job must raise KeyboardInterrupt within a second of Ctrl-C."""
    sent = []
    timer = threading.Timer(
        0.15, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))
    )
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with lk.set_threads(2), pytest.raises(KeyboardInterrupt):
            job()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - sent[0] < 1
