"""Sums squares on two workers that dask-jobqueue queues."""

import json
import os

from dask.distributed import Client
from dask_jobqueue import PBSCluster

if __name__ == "__main__":
    with (
        PBSCluster(
            cores=1,
            memory="1GB",
            walltime="00:05:00",
            queue="batch",
            account="lab",
            log_directory="logs",
            interface="lo",
            nanny=False,
            local_directory=os.getcwd(),
            worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=80)
        total = client.submit(sum, client.map(lambda n: n * n, range(100))).result()
        jobs = sorted(client.run(os.getenv, "PBS_JOBID").values())
        print(json.dumps({"total": total, "jobs": jobs}))
