"""The main job on workers that Slurm starts. It needs `pip install '.[slurm]'`.

python jobs/slurm.py CORPUS OUT [--jobs 4] [--cores 8] [--queue NAME]
"""

import argparse
import math
import sys
from pathlib import Path

from dask_jobqueue.slurm import SLURMCluster
from distributed import Client

import slid_batch

# The rest of the workers' time is for the files that they have begun.
SHARE_OF_TIME_TO_BEGIN_FILES = 0.9


def run_on_slurm(options: argparse.Namespace) -> None:
    Path(options.logs).mkdir(parents=True, exist_ok=True)
    with SLURMCluster(
        cores=options.cores,
        processes=options.cores,
        memory=f"{options.cores * options.gigabytes}GB",
        walltime=str(math.ceil(options.hours * 60)),
        queue=options.queue,
        account=options.account,
        interface=options.interface,
        job_name="slid-worker",
        log_directory=options.logs,
        # Anyone on the network could reach the scheduler, so it takes TLS with a key made for this
        # run. Workers read that from a file that only this user can open.
        security=True,
        shared_temp_directory=options.logs,
        scheduler_options={"dashboard_address": "127.0.0.1:0", "allowed_failures": 1},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.scale(jobs=options.jobs)
        port = cluster.scheduler_info["services"]["dashboard"]
        print(f"scheduler: {cluster.scheduler_address}", file=sys.stderr)
        print(f"dashboard, on this node only: http://127.0.0.1:{port}/status", file=sys.stderr)
        print(f"waiting for the first job; its log will be in {options.logs}", file=sys.stderr)
        with Client(cluster) as client:
            client.wait_for_workers(options.cores)
            summary = slid_batch.run(
                options.corpus,
                options.out,
                config=options.config,
                max_runtime=options.hours * 3600 * SHARE_OF_TIME_TO_BEGIN_FILES,
                client=client,
            )
            print(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("out")
    parser.add_argument("--config")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=8, help="of each job; a worker on each")
    parser.add_argument("--gigabytes", type=float, default=4, help="of memory for each worker")
    parser.add_argument("--hours", type=float, default=6, help="the time limit of each job")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network between the nodes, such as ib0")
    parser.add_argument("--logs", default="slurm-logs", help="a folder that all nodes share")
    arguments = parser.parse_args()
    with slid_batch.as_program():
        run_on_slurm(arguments)


if __name__ == "__main__":
    main()
