from pathlib import Path

import pytest
import typer

from slid_batch import UsageError
from slid_batch.cli.main import app
from slid_batch.commands import corpus_jobs
from slid_batch.config.settings import Settings, load_settings

CONF = Path(__file__).parents[1] / "conf"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[slicing]\nsecs = 3", "unknown setting slicing.secs. Did you mean slicing.seconds?"),
        ("[slcing]\nseconds = 3", "unknown setting slcing. Did you mean slicing?"),
        ("workers = 3", "unknown setting workers. Did you mean cluster.workers?"),
        ("slicing = 3", "slicing is a section"),
        ("[slicing]\nseconds = '3'", "bad setting slicing.seconds = '3'"),
        ("[slicing]\nseconds = nan", "bad setting slicing.seconds = nan"),
        ("[slicing]\nseconds = 0.5", "shortest_seconds is 1, and must not exceed"),
        ("[cluster]\nworkers = true", "bad setting cluster.workers = True"),
        ("[cluster]\nworkers = 2\nscheduler = 'a:1'", "give workers or scheduler, not both"),
        ("[extract]\nfeatures = ['mfcc']", "bad setting extract.features = 'mfcc'"),
        ("[slicing]\ntop_db = 3\nTop-dB = 4", "sets top_db twice"),
        ("[extract\n", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "slid.toml").write_text(text)
    with pytest.raises(UsageError) as refusal:
        load_settings(tmp_path / "slid.toml", {"corpus": {"layout": None}})
    assert message in str(refusal.value)


def test_options_override_the_file_which_overrides_what_is_remembered(tmp_path):
    text = "[Slicing]\r\nSeconds = 3\r\ntop-db = 30\r\n[cluster]\r\nscheduler = 'a:1'"
    (tmp_path / "slid.toml").write_text(text, encoding="utf-8-sig")
    settings = load_settings(
        tmp_path / "slid.toml",
        {"slicing": {"top_db": 40, "seconds": None}, "cluster": {"workers": 2}},
        remembered={"slicing": {"seconds": 2, "shortest_seconds": 0.5}},
    )
    assert settings.slicing.model_dump() == {"top_db": 40, "seconds": 3, "shortest_seconds": 0.5}
    assert (settings.cluster.workers, settings.cluster.scheduler) == (2, None)


@pytest.mark.parametrize("file", sorted(CONF.glob("*.toml")), ids=lambda file: file.name)
def test_shipped_configurations_load_and_change_something(file):
    assert load_settings(file, {}) != Settings()


@pytest.mark.parametrize("name", ["run", "extract", "identify", "diarize"])
def test_a_job_has_the_same_options_as_a_command_and_as_a_function(name):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    keywords = getattr(corpus_jobs, f"{name.title()}Options").__optional_keys__
    assert flags - {"corpus", "out", "json"} == keywords - {"client"}
