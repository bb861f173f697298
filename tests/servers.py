"""Real servers on loopback: a Dask scheduler with its workers, and S3."""

import json
import logging
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def with_startup_code(folder, code):
    """Return an environment in which every Python process first runs `code`."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}


def on_opening_audio(action):
    """Return start-up code that runs `action` with the `name` of each WAV file that is opened."""
    return (
        "import ctypes, os, sys, time\n"
        "def hook(event, arguments):\n"
        "    name = event == 'open' and os.path.basename(str(arguments[0]))\n"
        "    if name and name.endswith('.wav'):\n"
        + "".join(f"        {line}\n" for line in action.strip().splitlines())
        + "sys.addaudithook(hook)\n"
    )


class Cluster:
    """`dask scheduler` and `dask worker` as a user starts them. `tls` is their TLS options."""

    def __init__(self, folder, *, tls=(), env=None):
        self.folder, self.tls, self.env = folder, list(tls), env
        self.file, self.workers = folder / "scheduler.json", []
        self.start_scheduler()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            kill_family(process)

    @property
    def address(self):
        with suppress(FileNotFoundError, ValueError):
            return json.loads(self.file.read_text())["address"]

    def start_scheduler(self):
        self.file.unlink(missing_ok=True)
        protocol = "tls" if self.tls else "tcp"
        self.scheduler = self._start("scheduler", "--port", 0, "--protocol", protocol)
        wait_for(lambda: self.address)

    def add_worker(self, threads=1, *, env=None, wait=True):
        options = ["--nthreads", threads, "--no-dashboard", "--local-directory", self.folder]
        options += ["--protocol", "tls" if self.tls else "tcp"]
        self.workers.append(worker := self._start("worker", *options, env=env))
        if wait:
            wait_for(lambda: "Registered to" in worker.log.read_text())
        return worker

    def _start(self, role, *options, env=None):
        log = self.folder / f"{role}-{time.time_ns()}.log"
        command = [DASK, role, *LOOPBACK, "--scheduler-file", self.file, *self.tls, *options]
        with log.open("w") as file:
            process = psutil.Popen(
                list(map(str, command)), stdout=file, stderr=file, env=env or self.env
            )
        process.log = log
        return process


class S3:
    """moto, behind a layer that notes each request and lets `fault` spoil it.

    `fault` is given the method and the path, and answers None, "throttle", "drop" or "deny".
    """

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests, self.fault = [], lambda *_: None
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._one_at_a_time = threading.Lock()  # moto's conditional writes are not atomic.
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()

    def _answer(self, environ, start_response):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append(request)
        fault = self.fault(*request)
        if fault is None:
            with self._one_at_a_time:
                return list(self._moto(environ, start_response))
        if fault == "drop":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        status, code = (
            ("403 Forbidden", "AccessDenied") if fault == "deny" else ("503 Busy", "SlowDown")
        )
        start_response(status, [("Content-Type", "application/xml")])
        message = environ.get("HTTP_AUTHORIZATION", "")  # As some servers do.
        return [f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()]
