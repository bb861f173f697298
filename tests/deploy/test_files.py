"""Each file passes its validator, each validator catches a typo, and the commands are real."""

import os
import runpy
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

import dask
import distributed  # noqa: F401  (adds its defaults to Dask's configuration)
import pytest
import typer
import yaml
from distributed.cli import dask_scheduler, dask_worker

from slid_batch.cli.main import app
from slid_batch.config.settings import load_settings
from tests.deploy.files import DEPLOY, ROOT, compose_services, docker_steps, own_commands

VALIDATORS = {
    "compose.yaml": ("docker-compose --file {} config --quiet", "cap_drop", "cap_dorp"),
    "kubernetes.yaml": ("kubernetes-validate --strict {}", "backoffLimit", "backofLimit"),
    "systemd/slid-nightly.service": (
        "systemd-analyze verify --recursive-errors=no {}",
        "PrivateTmp",
        "PrivatTmp",
    ),
    "systemd/slid-nightly.timer": (
        "systemd-analyze verify --recursive-errors=no {}",
        "Persistent",
        "Persistant",
    ),
    "slurm.sbatch": ("bash -n {}", '"$@"', '"$@'),
}


@pytest.mark.parametrize("name", VALIDATORS)
def test_a_file_is_valid_and_a_typo_is_not(tmp_path, name):
    command, right, wrong = VALIDATORS[name]
    program, *arguments = command.split()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not (found := shutil.which(program, path=path)):
        pytest.skip(f"{program} is not installed")
    file = shutil.copytree(DEPLOY, tmp_path / "deploy") / name
    # systemd also checks that the program is there.
    for unit in file.parent.glob("*.service"):
        unit.write_text(unit.read_text().replace("/opt/slid/.venv/bin/python", sys.executable))
    variables = dict.fromkeys(["CORPUS", "OUT", "TLS"], str(tmp_path)) | {"RUN_AS": "1:1"}

    def validate(text):
        file.write_text(text)
        words = [found, *(word.format(file) for word in arguments)]
        return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)

    text = file.read_text()
    assert (done := validate(text)).returncode == 0, done.stdout + done.stderr
    assert validate(text.replace(right, wrong)).returncode != 0


class _ParsedError(Exception):
    """Stops a job's script before it does any work."""


def parses(command, monkeypatch):
    program, *words = command

    def parse_and_stop(parser):
        raise _ParsedError(parser.parse_known_args(words[1:])[1])

    try:
        if program == "slid":
            group = typer.main.get_command(app)
            if words != ["--help"]:
                group.commands[words[0]].make_context(words[0], words[1:])
        elif program == "dask":
            module = {"scheduler": dask_scheduler, "worker": dask_worker}[words[0]]
            module.main.make_context(words[0], words[1:])
        else:
            monkeypatch.setattr(ArgumentParser, "parse_args", parse_and_stop)
            monkeypatch.setattr("signal.signal", lambda *_: None)
            monkeypatch.setattr("logging.basicConfig", lambda **_: None)
            runpy.run_path(str(ROOT / words[0].removeprefix("/opt/slid/")))["main"]()
    except _ParsedError as parsed:
        return not parsed.args[0]
    except Exception as error:  # Typer carries a Click of its own.
        if not hasattr(error, "format_message"):
            raise
        return False
    return True


@pytest.mark.parametrize("command", own_commands(), ids=lambda command: " ".join(command[:2]))
def test_every_command_and_option_is_real(command, monkeypatch):
    assert parses(command, monkeypatch)
    assert command[1] == "--help" or not parses([*command, "--no-such-option"], monkeypatch)


def test_every_key_for_dask_is_one_that_it_knows():
    def keys(settings, prefix=""):
        for key, value in settings.items():
            yield from keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]

    for key in keys(yaml.safe_load((DEPLOY / "dask.yaml").read_text())):
        assert dask.config.get(key, "unknown") != "unknown", key


def test_the_nightly_configuration_is_valid():
    settings = load_settings(ROOT / "conf" / "nightly.toml", {})
    assert settings.train.features in settings.extract.features


def test_no_port_leaves_its_cluster():
    assert not any({"ports", "network_mode"} & own.keys() for own in compose_services().values())
    resources = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    [service] = (each["spec"] for each in resources if each["kind"] == "Service")
    assert (service.get("type"), [port["port"] for port in service["ports"]]) == (None, [8786])


def test_the_image_is_not_root_and_takes_only_files_that_exist():
    assert int(dict(docker_steps())["USER"].partition(":")[0]) > 0
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert all((ROOT / rule[1:]).exists() for rule in rules if rule.startswith("!"))
