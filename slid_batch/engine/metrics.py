"""A run's summary in Prometheus's text format, for node_exporter's textfile collector."""

import time
from typing import get_args

from slid_batch.engine.stage import Status
from slid_batch.engine.summary import RunSummary

_COUNTS = ("recordings", "due", "processed", "failed", "postponed", "relabelled", "deleted")


def prometheus_text(summary: RunSummary) -> bytes:
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"slid_{name}", meaning, labels, registry=registry)

    gauge("run_success", "Whether the last run ended well.").set(summary.state == "done")
    gauge("run_end_timestamp_seconds", "When the last run ended.").set(time.time())
    gauge("run_duration_seconds", "How long the last run took.").set(summary.seconds)
    gauge("run_audio_seconds", "Audio that the last run processed.").set(summary.audio_hours * 3600)
    files = gauge("run_recordings", "The counts of the last run's summary.", "count")
    for name in _COUNTS:
        files.labels(name).set(getattr(summary, name))
    recordings = gauge("recordings", "Recordings in the ledger.", "stage", "status")
    audio = gauge("audio_seconds", "Audio in the ledger.", "stage")
    for stage in summary.stages:
        audio.labels(stage.stage).set(stage.audio_hours * 3600)
        for status in get_args(Status):
            recordings.labels(stage.stage, status).set(stage.statuses.get(status, 0))
    return generate_latest(registry)
