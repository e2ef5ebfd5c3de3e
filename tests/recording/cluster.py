from contextlib import contextmanager


@contextmanager
def loopback_cluster(distributed, processes):
    """Two workers. Everything listens on 127.0.0.1, on free ports, and there is no dashboard."""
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
