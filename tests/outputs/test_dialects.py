"""A model that was trained on labels such as de-AT and de-CH."""

import unicodedata

import pandas as pd
import pytest

import slid_batch
from slid_batch.engine.store import Store
from slid_batch.outputs.report.findings import find
from tests.helpers import write_voice
from tests.results import verdict, write_results

HEARD = {
    "German/a.wav": "de-AT",
    "de-AT/b.wav": "de-CH",
    "de-CH/c.wav": "de-CH",
    "de_ch/d.wav": "de-CH",
    "it-CH/e.wav": "Italian",
}


def results_of(folder, heard, **model):
    for name in heard:
        write_voice(folder / "corpus" / name, 2)
    verdicts = [verdict(*each) for each in heard.items()]
    return write_results(
        folder / "corpus", folder / "out", layout="{language}", identify=verdicts, **model
    )


@pytest.fixture
def out(tmp_path):
    return results_of(tmp_path, HEARD, known=["Italian", "de-AT", "de-CH", "de-DE"])


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"languages": "de-CH"}, "bcd"),
        ({"languages": "DE_at,it"}, "ae"),
        ({"languages": "de-DE"}, ""),
        ({"languages": "German"}, "abcd"),
        ({"agree_with_declared": True}, "acde"),
    ],
)
def test_an_export_keeps_only_the_dialect_that_is_meant(out, tmp_path, options, kept):
    summary = slid_batch.export(out, tmp_path / "dest", format="csv", **options)
    ids = pd.read_csv(tmp_path / "dest/segments.csv").recording_id
    assert "".join(name[-5] for name in ids) == kept
    assert ("Nothing is in" in str(summary)) == (not kept)


def test_the_report_gives_each_dialect_its_own_hours_and_colour(out):
    findings = find(Store.existing(out))
    seconds = {
        row["name"]: (round(row["heard"] * 3600), round(row["declared"] * 3600))
        for row in findings["languages"]
    }
    assert seconds == {"de-CH": (6, 4), "de-AT": (2, 2), "Italian": (2, 2), "German": (0, 2)}
    codes = {line["lanes"]["Language"][0]["code"] for line in findings["timelines"]}
    assert codes == {"de-AT", "de-CH", "it"}


def test_a_declared_dialect_is_scored_as_that_dialect(out):
    scores = slid_batch.evaluate(out).languages
    recalls = {label: own.recall for label, own in scores.per_language.items()}
    assert (recalls, scores.unnameable) == ({"de": 1, "de-AT": 0, "de-CH": 1, "it": 1}, {})
    assert [(each.declared, each.identified) for each in scores.mislabels] == [("de-AT", "de-CH")]


def test_dialects_stay_apart_where_only_one_was_asked_for(tmp_path):
    heard = {"de-AT/a.wav": "de-CH", "de-CH/b.wav": "de-CH"}
    model = {"card": {"labels": ["de-AT", "de-CH", "it"]}}
    out = results_of(tmp_path, heard, known=["de-CH", "it"], model=model)
    slid_batch.export(out, tmp_path / "dest", format="csv", agree_with_declared=True)
    assert pd.read_csv(tmp_path / "dest/segments.csv").recording_id.tolist() == ["de-CH/b.wav"]


def test_another_language_that_is_taken_for_a_dialect_lowers_its_precision(tmp_path):
    heard = {"de-CH/a.wav": "de-CH", "it/b.wav": "de-CH", "it/c.wav": "it"}
    scores = slid_batch.evaluate(results_of(tmp_path, heard, known=["de-AT", "de-CH", "it"]))
    assert scores.languages.per_language["de-CH"].precision == 0.5


def test_a_dialect_is_known_with_its_accents_composed_or_not(tmp_path):
    austrian, swiss = "Deutsch (Österreich)", "Deutsch (Schweiz)"
    heard = {
        f"{unicodedata.normalize(form, austrian)}/{form}.wav": swiss for form in ("NFC", "NFD")
    }
    out = results_of(tmp_path, heard, known=[austrian, swiss])
    assert slid_batch.evaluate(out).languages.accuracy == 0
