"""Prometheus metrics, on loopback."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stokesd.daemon.core_commands import status
from stokesd.daemon.host import Host

log = logging.getLogger(__name__)


class _StatusCollector(Collector):
    def __init__(self, host: Host) -> None:
        self._host = host

    def collect(self) -> Iterator[Metric]:
        now = status(self._host)
        recording = self._host.recorder.status()["recording"]
        gauges = {
            "running": ("1 during a run", now.state == "running"),
            "recording": ("1 while frames are recorded", recording["state"] == "recording"),
            "space_left_bytes": ("That recordings may still use", recording["space_left_bytes"]),
            "simulated": ("1 if any device is simulated", now.simulated),
            "frame_rate_hertz": ("Acquisitions processed each second", now.frame_rate_hz),
            "latency_seconds": ("From acquisition to publishing, last frame", now.latency_s),
            "processing_seconds": ("Processing time of the last frame", now.processing_s),
            "in_flight": ("Acquisitions waiting or being processed", now.counters.in_flight),
        }
        for name, (text, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"stokesd_{name}", text, value)
        yield CounterMetricFamily("stokesd_acquired", "In this run", now.counters.acquired)
        yield CounterMetricFamily("stokesd_processed", "In this run", now.counters.processed)
        healthy = {name: device.healthy for name, device in now.devices.items()}
        reconnections = {name: device.reconnections for name, device in now.devices.items()}
        for family, name, text, label, values in (
            (CounterMetricFamily, "dropped", "In this run", "reason", now.counters.dropped),
            (CounterMetricFamily, "runs", "Runs that ended", "outcome", self._host.outcomes),
            (CounterMetricFamily, "faults", "Faults announced", "source", self._host.faults),
            (CounterMetricFamily, "reconnections", "After faults", "device", reconnections),
            (
                GaugeMetricFamily,
                "device_healthy",
                "0 from fault to reconnection",
                "device",
                healthy,
            ),
        ):
            metric = family(f"stokesd_{name}", text, labels=[label])
            for key, count in dict(values).items():
                metric.add_metric([key], count)
            yield metric


@contextmanager
def metrics_server(host: Host, port: int) -> Iterator[int]:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(host))
    ProcessCollector(registry=registry)
    try:
        server, thread = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise OSError(
            f"cannot serve metrics on port {port}: {error}; change metrics_port"
        ) from None
    log.info("metrics at http://127.0.0.1:%d/metrics", server.server_port)
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
