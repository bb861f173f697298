"""All the sections together, from the defaults, OUT, a file and the options."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from slid_batch.config.export import ExportSettings
from slid_batch.config.jobs import JobSections
from slid_batch.config.section import Section
from slid_batch.config.training import TrainingSections
from slid_batch.errors import UsageError
from slid_batch.storage import Location, PathOrUrl


class ClusterSettings(Section):
    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.workers is not None and self.scheduler is not None:
            raise ValueError("give workers or scheduler, not both")
        return self


class Settings(TrainingSections, JobSections):
    cluster: ClusterSettings = ClusterSettings()
    export: ExportSettings = ExportSettings()

    def remembered(self) -> dict[str, Any]:
        """Return what OUT keeps for its next run: all but the choices made for one command."""
        return self.model_dump(
            mode="json", include=set(JobSections.model_fields), exclude={"nightly": {"max_runtime"}}
        )


Config = PathOrUrl | Mapping[str, Any]
"""A TOML file, or the same sections as a mapping."""

Options = Mapping[str, Mapping[str, object]]
"""Command options by section; `None` stands for an option that was left out."""


def load_settings(
    config: Config | None, options: Options, *, remembered: Mapping[str, Any] | None = None
) -> Settings:
    """Merge the defaults, what OUT remembers, the configuration and the options; the last wins."""
    configured = dict(config if isinstance(config, Mapping) else _read_toml(config))
    given = {
        section: {key: value for key, value in values.items() if value is not None}
        for section, values in options.items()
    }
    if given.get("cluster") and isinstance(configured.get("cluster"), Mapping):
        # --workers overrides a configured scheduler, and the other way round.
        configured["cluster"] = {**configured["cluster"], "workers": None, "scheduler": None}
    merged: dict[str, Any] = {}
    for layer in (remembered or {}, configured, given):
        for section, values in layer.items():
            earlier = merged.get(section, {})
            if isinstance(earlier, Mapping):
                merged[section] = {**earlier, **values} if isinstance(values, Mapping) else values
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        problems = (_explain(problem) for problem in error.errors())
        raise UsageError("\n".join(dict.fromkeys(problems))) from None


def _read_toml(url: PathOrUrl | None) -> dict[str, Any]:
    if url is None:
        return {}
    file = Location.parse(url)
    try:
        return _plain_keys(tomllib.loads(file.read_bytes().decode("utf-8-sig")), file)
    except OSError as error:
        raise UsageError(f"cannot read the configuration {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the configuration {file} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"the configuration {file} is not valid TOML: {error}") from None


def _plain_keys(table: dict[str, Any], file: Location) -> dict[str, Any]:
    """Take `[Identify]` and `min-confidence`, as the option is spelt, for their own keys."""
    plain: dict[str, Any] = {}
    for typed, value in table.items():
        key = typed.strip().lower().replace("-", "_").replace(" ", "_")
        if key in plain:
            raise UsageError(f"the configuration {file} sets {key} twice, once as {typed}.")
        plain[key] = _plain_keys(value, file) if isinstance(value, dict) else value
    return plain


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known = [f"{name}.{field}" for name, section in Settings() for field, _ in section]
        same_name = [name for name in known if name.endswith(f".{problem['loc'][-1]}".lower())]
        close = same_name or difflib.get_close_matches(
            key.lower(), [*known, *Settings.model_fields], n=1
        )
        return f"unknown setting {key}." + (f" Did you mean {' or '.join(close)}?" if close else "")
    if problem["type"] == "model_type":
        return f"{key} is a section: write [{key}] on a line above its settings."
    if problem["type"] == "value_error":
        return f"bad setting {key}: {problem['ctx']['error']}."
    return f"bad setting {key} = {problem['input']!r}: {problem['msg']}."
