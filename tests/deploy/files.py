"""The command lines inside the files of deploy/."""

import json
import shlex
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def compose_services():
    return yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def kubernetes_containers():
    containers = {}
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()):
        spec = resource["spec"].get("jobTemplate", resource)["spec"]
        for container in spec["template"]["spec"]["containers"] if "template" in spec else ():
            containers[container["name"]] = container
    return containers


def cluster_of(platform):
    """Return the command and the environment of `scheduler`, `worker` and `job`."""
    if platform == "compose":
        services = compose_services().items()
        return {role: (shlex.split(own["command"]), own["environment"]) for role, own in services}
    return {
        role: (own["command"], {each["name"]: each["value"] for each in own["env"]})
        for role, own in kubernetes_containers().items()
    }


def docker_steps():
    lines = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def own_commands():
    """Return every command that is ours or Dask's."""
    steps = docker_steps()
    runs = [shlex.split(part) for kind, rest in steps if kind == "RUN" for part in rest.split("&&")]
    service = (DEPLOY / "systemd" / "slid-nightly.service").read_text()
    script = (DEPLOY / "slurm.sbatch").read_text().replace('"$@"', "CORPUS OUT")
    return [
        *(
            command
            for name in ("compose", "kubernetes")
            for command, _ in cluster_of(name).values()
        ),
        *(command for command in runs if command[0] == "slid"),
        json.loads(dict(steps)["CMD"]),
        shlex.split(service.partition("ExecStart=")[2].splitlines()[0]),
        shlex.split(script.partition("\nexec ")[2]),
    ]
