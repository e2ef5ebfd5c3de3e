import logging
import os
import subprocess
import sys
import threading
import time

import pytest

from stokesd.daemon import lifetime, log
from stokesd.protocol import Client, CommandError


def test_lines_that_found_no_room_are_counted(monkeypatch):
    monkeypatch.setattr(log, "MAX_WAITING", 10)
    monkeypatch.setattr(log, "_FLUSH_S", 60)
    reading, lines = threading.Event(), []

    class Paused:
        def write(self, content):
            reading.wait(60)
            lines.append(content.decode())
            return len(content)

    writer = log.LogWriter(Paused())
    for number in range(100):
        writer.handle(logging.makeLogRecord({"msg": f"line {number}"}))
    reading.set()
    writer.flush()
    writer.close()
    gaps = [int(line.split()[0]) for line in lines if "are missing" in line]
    assert lines[0].endswith("line 0\n")
    assert sum(gaps) >= 80
    assert len(lines) - len(gaps) + sum(gaps) == 100


def test_a_long_run_leaves_its_counters_in_the_log(host, client, monkeypatch, caplog):
    monkeypatch.setattr(lifetime, "REPORT_INTERVAL_S", 0)
    caplog.set_level("INFO", "stokesd")
    run, deadline = client.start(), time.monotonic() + 60
    lifetime.tend(host, until=lambda: "is going" in caplog.text or time.monotonic() > deadline)
    assert f"run {run} is going: acquired=" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="sends SIGTERM")
def test_a_log_that_nobody_reads_holds_up_neither_commands_nor_the_exit(tmp_path):
    command = [sys.executable, "-m", "stokesd.daemon", "demo", "underwater", "--no-viewer"]
    command += ["--stream", "tcp://127.0.0.1:*", "--control", "tcp://127.0.0.1:*"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, cwd=tmp_path) as daemon:
        try:
            control = daemon.stdout.readline().split()[-1].decode()
            with Client(control=control, timeout_s=60) as client:
                for _ in range(50):  # Each logs 4 kB, and a pipe holds 64.
                    with pytest.raises(CommandError, match="no product"):
                        client.set({"products": ["x" * 4000]}, timeout_s=60)
                assert client.stop().outcome == "stopped"
            daemon.terminate()
            assert daemon.wait(60) == 0
        finally:
            daemon.kill()
