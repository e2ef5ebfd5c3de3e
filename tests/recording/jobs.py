from contextlib import closing, contextmanager

import pytest

from stokesd.daemon.offline.job import plan_job
from stokesd.daemon.offline.runner import run_job
from stokesd.protocol.recording import open_recording


def process(source, path, scheduler=None, on_result=lambda result: None, **options):
    job = plan_job(source, **options)
    with closing(job.frames):
        run_job(job, path, scheduler=scheduler, on_result=on_result)
    return open_recording(path)


@contextmanager
def loopback_cluster(processes):
    """Two workers. Everything listens on 127.0.0.1, on free ports, and there is no dashboard."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=processes,
        host="127.0.0.1",
        protocol="tcp",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=None,
    ) as cluster:
        yield cluster.scheduler_address
