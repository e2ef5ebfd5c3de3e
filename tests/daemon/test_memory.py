import platform
import subprocess
import sys

import pytest

BURST = """
import threading, numpy, psutil
from stokesd.daemon import memory

def own():
    now = psutil.Process().memory_info()
    return (now.rss - now.shared) / 1e6

def work():
    frames = [numpy.ones(2**21, "u1") for _ in range(5)]
    together.wait()

memory.share_one_heap()
memory.reuse_freed_memory()
before, together = own(), threading.Barrier(8)
threads = [threading.Thread(target=work) for _ in range(8)]
for step in threading.Thread.start, threading.Thread.join:
    for thread in threads:
        step(thread)
kept = own() - before
memory.release_spare_memory()
print(kept, own() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_what_a_burst_in_many_threads_took_is_kept_for_reuse_and_then_given_back():
    kept, left = map(float, subprocess.check_output([sys.executable, "-c", BURST]).split())
    assert left < 5 < 50 < kept
