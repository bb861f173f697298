#!/bin/bash
# Runs the client and the scheduler as a small job, which submits the workers' jobs.
# From the repository's root:  sbatch deploy/slurm.sbatch CORPUS OUT [options of jobs/slurm.py]
#SBATCH --job-name=slid
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
# The workers' --hours, and their wait in the queue.
#SBATCH --time=12:00:00
#SBATCH --output=slid-%j.log
#SBATCH --dependency=singleton
set -euo pipefail
exec "${PYTHON:-.venv/bin/python}" jobs/slurm.py "$@"
