"""deploy/slurm.sbatch and jobs/slurm.py on a real Slurm. It is slow, so it runs only when asked."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.files import DEPLOY, ROOT
from tests.helpers import SAMPLE, table

pytestmark = pytest.mark.skipif(
    not (os.environ.get("SLID_TEST_SLURM") and shutil.which("slurmctld")),
    reason="set SLID_TEST_SLURM=1, as root, with slurmctld, slurmd and slurm-client installed",
)


def submit(folder, script, *arguments):
    (folder / "jobs").symlink_to(ROOT / "jobs")
    alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command = [*alone, Path(__file__).with_name("one_node_slurm.sh"), folder, script, *arguments]
    environment = os.environ | {"PYTHON": sys.executable, "HF_HUB_OFFLINE": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=170
    )


def test_the_main_job_runs_on_workers_that_slurm_starts(tmp_path):
    import slid_batch

    slid_batch.fetch(model="tiny")
    (tmp_path / "tiny.toml").write_text('[identify]\nmodel = "tiny"')
    options = ["--jobs=1", "--cores=2", "--interface=lo", "--config=tiny.toml"]
    done = submit(tmp_path, DEPLOY / "slurm.sbatch", SAMPLE / "it", "out", *options)
    log = "".join(file.read_text() for file in tmp_path.glob("slid-*.log"))
    assert done.returncode == 0, done.stderr + log
    assert "scheduler: tls://127.0.0.1:" in log
    assert "Traceback" not in log
    languages = table(tmp_path / "out", "languages")["language"]
    assert (len(languages), languages.mode()[0]) == (6, "it")
    workers = "".join(file.read_text() for file in tmp_path.glob("slurm-logs/*.err"))
    assert workers.count("Registered to:") == 2
    assert "tcp://" not in workers
    assert not list(tmp_path.glob("slurm-logs/.*")), "the key must not outlive the run"
    assert (tmp_path / "left").read_text() == ""


def test_sbatch_catches_a_typo(tmp_path):
    script = tmp_path / "typo.sbatch"
    script.write_text((DEPLOY / "slurm.sbatch").read_text().replace("--mem=", "--memroy="))
    done = submit(tmp_path, script)
    assert done.returncode
    assert "memroy" in done.stderr
