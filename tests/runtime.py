"""What the tests of interruption share."""

import gc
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
    # Python swallows a signal that arrives while it collects what earlier tests left behind.
    gc.disable()
    try:
        timer.start()
        with lk.set_threads(2), pytest.raises(KeyboardInterrupt):
            job()
    finally:
        timer.cancel()
        gc.enable()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - sent[0] < 1
