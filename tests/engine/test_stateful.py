"""Plan and store against a model, under any order of edits, runs and stops."""

import itertools
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from slid_batch.config.settings import Settings
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.stage import Result, Stage, Table
from slid_batch.engine.store import Store
from slid_batch.storage import Location
from tests.helpers import table, write_voice

NAMES = st.sampled_from([f"{index}.wav" for index in range(5)])
LANGUAGES = st.sampled_from(["de", "it", "a/b"])
SCHEMA = pa.schema([("recording_id", pa.string()), ("value", pa.float64())])
LENGTHS, SCALED = Table("lengths", SCHEMA, by_language=True), Table("scaled", SCHEMA)


def test_plan_and_store(client):
    class Length(Stage):
        name, tables, cpu_seconds_per_hour = "length", (LENGTHS,), 1e5

        def identity(self):
            return {}

        def load(self):
            return lambda given: Result(rows={"lengths": {"value": [given.audio.duration]}})

    class Scaled(Stage):
        name, tables, cpu_seconds_per_hour = "scaled", (SCALED,), 0
        needs, listens = (Length(),), False

        def __init__(self, factor):
            self.factor = factor

        def identity(self):
            return {"factor": self.factor}

        def load(self):
            def process(given):
                [length] = given.results["length"].rows["lengths"]["value"]
                return Result(rows={"scaled": {"value": [length * self.factor]}})

            return process

    class Site(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.scratch = tempfile.TemporaryDirectory()
            self.root = Path(self.scratch.name)
            self.store = Store(Location.parse(self.root / "out"))
            self.files, self.changed, self.factor = {}, set(), 1
            self.lengths = (eighths / 8 for eighths in itertools.count(1))

        def teardown(self):
            self.scratch.cleanup()

        @rule(names=st.lists(NAMES, min_size=1), language=LANGUAGES)
        def put(self, names, language):
            for name, seconds in zip(names, self.lengths, strict=False):
                write_voice(self.root / name, seconds)
                self.files[name] = language, seconds
                self.changed.add(name)

        @rule(name=NAMES, language=LANGUAGES)
        def relabel(self, name, language):
            if name in self.files:
                self.files[name] = language, self.files[name][1]

        @rule(name=NAMES)
        def delete(self, name):
            if self.files.pop(name, None):
                os.remove(self.root / name)

        @rule(factor=st.integers(1, 3))
        def set_factor(self, factor):
            self.factor = factor

        @rule(operations=st.integers(0, 20))
        def run_and_stop(self, operations):
            counter = itertools.count()

            def stopping(operation):
                def wrapper(*files):
                    if files[-1].name.endswith(".parquet") and next(counter) >= operations:
                        raise InterruptedError
                    operation(*files)

                return wrapper

            changes = {name: stopping(getattr(Location, name)) for name in ("move_to", "remove")}
            with patch.multiple(Location, **changes):
                try:
                    self.run_stages()
                except InterruptedError:
                    self.changed = set(self.files)

        @rule()
        def run(self):
            summary = self.run_stages()
            decoded = sum(work.files for work in summary.work if "length" in work.stages)
            assert decoded <= len(self.changed & self.files.keys())
            self.changed.clear()
            lengths, scaled = (table(self.root / "out", name) for name in ("lengths", "scaled"))
            expected = sorted(self.files.items())
            assert list(lengths.itertuples(False)) == [(n, s, lang) for n, (lang, s) in expected]
            assert list(scaled.value) == [seconds * self.factor for _, (_, seconds) in expected]
            assert len(table(self.root / "out", "recordings")) == 2 * len(expected)
            assert all(len(self.store.parts(name)) <= 3 for name in ("length", "scaled"))

        @invariant()
        def our_readers_never_see_a_row_twice(self):
            for stage, folder in (("length", LENGTHS), ("scaled", SCALED)):
                ledger, [rows] = self.store.read(stage, [folder])
                ids = sorted(rows["recording_id"].to_pylist())
                assert ids == sorted(set(ledger.rows["recording_id"].to_pylist()))

        def run_stages(self):
            rows = (f"{name},{language}" for name, (language, _) in self.files.items())
            (manifest := self.root / "list.csv").write_text("\n".join(["path,language", *rows]))
            stages, catalogue = (
                [Length(), Scaled(self.factor)],
                {"length": (LENGTHS,), "scaled": (SCALED,)},
            )
            return run_stages(
                Request(
                    "test",
                    Location.parse(manifest),
                    self.store,
                    stages,
                    catalogue,
                    Settings(),
                    client,
                    allow_deletions=True,
                )
            )

    run_state_machine_as_test(Site, settings=settings(max_examples=8, stateful_step_count=25))
