"""The child process of a search: Ray Tune, a Gaussian process, and successive halving."""

import gc
import json
import os
import pickle
import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from types import SimpleNamespace
from typing import Any

import psutil
import ray
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import GPSampler
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from slid_batch.lstm.plan import Examples, Plan
from slid_batch.lstm.ray_cluster import connected
from slid_batch.lstm.search import TUNED, Outcome, SearchJob

_RANDOM_TRIALS = 5
_GRACE_EPOCHS = 8
_HALVING = 2
_TRIALS_PER_GPU = 4
# The Gaussian process learns only from trials that have ended, so they must not all start at once.
_LEAST_ROUNDS = 4


def serve() -> None:
    """Read a job from stdin, and write a line of JSON to stdout for each trial that ends."""
    scratch, pipe = sys.argv[1], os.dup(1)
    os.dup2(2, 1)
    job: SearchJob = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True).start()

    size = job.training.sequences.nbytes + job.validation.sequences.nbytes
    cores = min(job.cores, _most_at_once(job))
    try:
        with connected(job.address, cores=cores, data_bytes=size, scratch=scratch):
            _tune(job, scratch, pipe)
    except Exception as error:
        _send(pipe, {"error": (str(error).strip() or repr(error)).splitlines()[-1]})
        threading.Event().wait()  # The parent closes the pipe, and the other thread cleans up.
    gc.freeze()  # Collecting torch's and Ray's objects would only delay the exit.


def _send(pipe: int, message: dict[str, Any]) -> None:
    with open(pipe, "w", closefd=False) as file:
        print(json.dumps(message), file=file)


def _end_with_parent(scratch: str) -> None:
    os.read(0, 1)  # Returns when the parent closes the pipe, or dies.
    family = psutil.Process().children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, timeout=1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _most_at_once(job: SearchJob) -> int:
    return max(job.trials // _LEAST_ROUNDS, 2)


def _space(first: Plan) -> dict[str, BaseDistribution]:
    """The usual ranges, widened to hold the user's own setting."""

    def around(value: Any, low: float, high: float) -> tuple[Any, Any]:
        return min(value, low), max(value, high)

    return {
        "learning_rate": FloatDistribution(*around(first.learning_rate, 3e-4, 1e-2), log=True),
        "batch_size": IntDistribution(*around(first.batch_size, 16, 256), log=True),
        "hidden_units": IntDistribution(*around(first.hidden_units, 32, 256), log=True),
        "dropout": FloatDistribution(*around(first.dropout, 0.0, 0.6)),
    }


class _Sampler(GPSampler):
    """Notes what the Gaussian process proposes. Optuna draws the first trials at random."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        self.proposals: list[dict[str, Any]] = []

    def sample_relative(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        self.proposals.append(super().sample_relative(*arguments, **options))
        return self.proposals[-1]


@dataclass(eq=False)
class _Reporter(tune.Callback):
    pipe: int
    first: dict[str, Any]
    proposals: list[dict[str, Any]]

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        result, parameters = trial.last_result, dict(trial.config)
        source = "gaussian process" if parameters in self.proposals else "random"
        source = "settings" if parameters == self.first else source
        outcome = Outcome(
            parameters, source, result["losses"], result["accuracy"], not result["is_last"]
        )
        _send(self.pipe, asdict(outcome))


def _tune(job: SearchJob, scratch: str, pipe: int) -> None:
    first = {name: getattr(job.plan, name) for name in TUNED}
    # The same seed would draw the finished trials again.
    sampler = _Sampler((job.plan.seed + len(job.finished)) % 2**32)
    is_tried = any(outcome.parameters == first for outcome in job.finished)
    searcher = OptunaSearch(_space(job.plan), "loss", "min", [] if is_tried else [first], sampler)
    grace = min(_GRACE_EPOCHS, job.plan.epochs)
    scheduler = ASHAScheduler("epoch", "loss", "min", job.plan.epochs + 1, grace, _HALVING)
    for number, outcome in enumerate(job.finished):
        searcher.add_evaluated_point(outcome.parameters, outcome.loss)
        _replay(scheduler, f"finished-{number}", outcome)

    trial = tune.with_parameters(
        _trial, plan=job.plan, training=job.training, validation=job.validation
    )
    resources = ray.cluster_resources()
    if not (cores := int(resources.get("CPU", 0))):
        raise RuntimeError("the cluster has no CPU to run a trial on")
    gpu = 1 / _TRIALS_PER_GPU if resources.get("GPU") else 0
    results = tune.Tuner(
        tune.with_resources(trial, {"cpu": 1, "gpu": gpu}),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=scheduler,
            num_samples=job.trials - len(job.finished),
            max_concurrent_trials=min(cores, _most_at_once(job)),
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            storage_path=scratch,
            callbacks=[_Reporter(pipe, first, sampler.proposals)],
            failure_config=tune.FailureConfig(max_failures=1),
            verbose=0,
        ),
    ).fit()
    if results.errors:
        raise results.errors[0]


def _replay(scheduler: Any, name: str, outcome: Outcome) -> None:
    """Let a trial of an earlier run set the bar for new ones."""
    trial = SimpleNamespace(trial_id=name)
    scheduler.on_trial_add(None, trial)
    for epoch, loss in enumerate(outcome.losses, 1):
        scheduler.on_trial_result(None, trial, {"epoch": epoch, "loss": loss})


def _trial(
    parameters: dict[str, Any], plan: Plan, training: Examples, validation: Examples
) -> None:
    from slid_batch.lstm.learner import Learner

    plan = replace(plan, **parameters)
    learner = Learner.start(plan, training.sequences)
    curves, losses = learner.curves, []
    while not curves.is_finished(plan):
        learner.run_epoch(training, validation)
        kept = curves.kept_epoch(plan) - 1
        losses.append(curves.validation_loss[kept])
        tune.report(
            {
                "epoch": curves.epochs,
                "loss": losses[-1],
                "losses": list(losses),
                "accuracy": curves.validation_accuracy[kept],
                "is_last": curves.is_finished(plan),
            }
        )
