"""Run `lensfinder search` on Slurm jobs, through dask-jobqueue.

    DASK_CONFIG=deploy/slurm/cpu.yaml python deploy/slurm/search.py JOBS INPUT... --out RUN

Everything after the number of jobs goes to `lensfinder search`.
"""

import argparse
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster

from lensfinder.cli import main
from lensfinder.execution.slurm import keeping_jobs
from lensfinder.execution.tls import Tls

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("jobs", type=int, help="how many Slurm jobs to keep running")
parser.add_argument("search", nargs=argparse.REMAINDER, help="as for lensfinder search")
options = parser.parse_args()

# The jobs read a one-off TLS key from files in your home that only you can open.
with SLURMCluster(security=Tls.temporary(), shared_temp_directory=Path.home()) as cluster:
    trust = {
        "distributed.comm.tls.ca-file": cluster.security.tls_ca_file,
        "distributed.comm.tls.client.cert": cluster.security.tls_client_cert,
        "distributed.comm.tls.client.key": cluster.security.tls_client_key,
    }
    with dask.config.set(trust), keeping_jobs(cluster, options.jobs):
        main(["search", *options.search, "--scheduler", cluster.scheduler_address])
