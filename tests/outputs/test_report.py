"""The report, in a real browser where there is one."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import slid_batch
from slid_batch.audio.decode import decode
from slid_batch.errors import FailureBudgetError, SlidError
from slid_batch.outputs.report import charts, writing
from tests.helpers import slid, voice, write_voice
from tests.outputs.conftest import ODD
from tests.results import turn, verdict, write_results

FLAGS = "gpu quic background-networking component-update sync"
HOSTILE = ['<script>document.title="run"</script>', "=SUM(A1)", "../x", 'é " onload="x', "{{7*7}}"]
LEAST_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const pixel = colour => {
    pen.clearRect(0, 0, 1, 1); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data];
  };
  const light = rgb => [0.2126, 0.7152, 0.0722].reduce(
    (sum, weight, i) => sum + weight * ((rgb[i] / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const behind = node => {
    const own = pixel(getComputedStyle(node).backgroundColor);
    return own[3] ? own : behind(node.parentElement);
  };
  const written = [...document.querySelectorAll("body *:not(title)")].filter(
    node => [...node.childNodes].some(child => child.nodeType == 3 && child.data.trim()));
  return Math.min(...written.map(node => {
    const style = getComputedStyle(node);
    const ink = pixel(node.ownerSVGElement ? style.fill : style.color);
    const ratio = light(ink) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS.split())]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Open an OUT's report. Afterwards, check that it asked for nothing and logged nothing."""
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or events.append(r.url))
    page.on("console", lambda message: events.append(message.text))
    yield lambda out: page.goto((out / "report.html").as_uri()) and page
    page.close()
    assert not events


def clips(out):
    found = re.findall(r"data:audio/mpeg;base64,([^\"]+)", (out / "report.html").read_text())
    return [base64.b64decode(clip) for clip in found]


def write_model(out, name, labels, **more):
    metrics = {
        **dict.fromkeys(("accuracy", "macro_f1", "chance"), 0.5),
        "count": 9,
        "features": "mfcc44",
        "grouped_by": "speaker",
        "warnings": [],
        "accuracy_interval": [0.4, 0.6],
        "validation": {"accuracy": 0.4},
        "labels": labels,
        "confusion_matrix": np.ones((len(labels),) * 2, int).tolist(),
    }
    (out / "models" / name).mkdir(parents=True)
    (out / "models" / name / "metrics.json").write_text(json.dumps(metrics | more))


def test_the_page_is_right_legible_and_plays_its_audio(out, visit):
    learning = {
        f"{a}_{b}": [0.9, 0.5] for a in ("train", "validation") for b in ("loss", "accuracy")
    }
    write_model(out, "fair", ["de", "en"], learning_curves={"kept_epoch": 2, **learning})
    write_model(out, "leaky", ["de", "en"], grouped_by="recording", validation={"accuracy": 1})
    assert "probable mislabels: 1" in slid("report", out).stdout
    page = visit(out)
    tiles = page.locator(".tiles b").all_inner_texts()
    assert tiles == ["5", "49.0 s", "3", "6", "66.7%", "1"]
    assert ODD in page.locator("#labels td.text").all_inner_texts()
    assert "en/broken.wav" in page.inner_text("#failures")
    assert page.locator("#models tbody td").first.inner_text() == "fair"
    assert page.locator("#models polyline").count() == 4
    talk = page.locator(".timeline", has_text="en/talk.wav")
    lane, said = (
        talk.locator(".lane", has_text="S2").locator(x).bounding_box() for x in ("div", "i")
    )
    assert (said["x"] - lane["x"], said["width"]) == pytest.approx(
        (lane["width"] * 11 / 20, lane["width"] * 4 / 20), abs=1
    )
    page.wait_for_function("[...document.querySelectorAll('audio')].every(a => a.readyState)")
    assert talk.locator("audio").evaluate("a => a.duration") == pytest.approx(12, abs=0.2)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_names_stay_text(tmp_path, visit):
    write_voice(tmp_path / "c/a.wav")
    rows = {"id": HOSTILE, "path": "a.wav", "language": [*HOSTILE[:4], "en"]}
    pd.DataFrame(rows).to_csv(manifest := tmp_path / "c/<b>.csv", index=False)
    turns = [turn(name, 0, 2, language=name) for name in HOSTILE]
    out = write_results(
        manifest, tmp_path / "out", turns=turns, identify=[verdict(x, "de") for x in HOSTILE]
    )
    write_model(out, "<i>", HOSTILE, warnings=HOSTILE)
    slid_batch.report(out)
    page = visit(out)
    assert page.title() == "c/<b>.csv: slid report"
    assert not page.locator("script, [onload]").count()
    for section in ("#timelines", "#languages", "#models"):
        assert all(name in page.inner_text(section) for name in HOSTILE[:4])


def test_an_empty_corpus_gets_a_page_that_says_so(tmp_path, visit):
    (tmp_path / "corpus").mkdir()
    summary = slid_batch.run(tmp_path / "corpus", tmp_path / "out")
    assert str(summary).endswith(f"Report: {tmp_path}/out/report.html")
    assert "No recordings" in visit(tmp_path / "out").inner_text("main")


def test_an_excerpt_is_the_recordings_own_stretch_and_channel(tmp_path):
    from tests.helpers import write_audio

    write_audio(tmp_path / "c/a.wav", np.column_stack([voice(40, 1), voice(40, 2)]))
    (tmp_path / "c/m.csv").write_text("id,path,offset,duration,channel\nx,a.wav,30,3,1")
    turns = [turn("x", 31, 32, channel=1)]
    slid_batch.report(out := write_results(tmp_path / "c/m.csv", tmp_path / "out", turns=turns))
    [clip] = clips(out)
    with decode(io.BytesIO(clip)) as audio:
        assert np.corrcoef(audio.samples[:48_000], voice(40, 2)[480_000:528_000])[0, 1] > 0.95


def test_audio_stays_off_once_it_is_turned_off(out):
    slid_batch.report(out)
    assert len(clips(out)) == 4
    for options in ({"audio": False}, {}):
        slid_batch.report(out, **options)
        assert not clips(out)
        assert not json.loads((out / ".slid/report.json").read_text())["clips"]


def test_a_changed_file_is_not_played_for_the_old_results(out):
    write_voice(out.with_name("corpus") / "en/talk.wav", 20, seed=9)
    slid_batch.report(out)
    assert len(clips(out)) == 3
    assert "Excerpts left out: 1" in (out / "report.html").read_text()


def test_a_second_report_reads_no_table_and_no_audio_yet_shows_a_new_model(out):
    first = slid_batch.report(out)
    shutil.rmtree(out.with_name("corpus"))
    shutil.rmtree(out / "turns")
    write_model(out, "newcomer", ["de", "en"])
    (out / "models/torn").mkdir()
    (out / "models/torn/metrics.json").write_text("{")
    script = "import slid_batch, sys; print(slid_batch.report(sys.argv[1]), *sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", script, out], text=True)
    assert said.startswith(str(first))
    assert not {"torch", "scipy", "av", "matplotlib", "distributed"} & set(said.split())
    assert len(clips(out)) == 4
    assert re.search(
        "newcomer.*torn/metrics.json is damaged", (out / "report.html").read_text(), re.S
    )


def test_a_fault_in_the_report_is_told_and_costs_the_run_nothing(tmp_path, caplog, monkeypatch):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    for folder in (corpus, out):
        folder.mkdir()
    (out / "report.html").write_text("mine")
    summary = slid_batch.run(corpus, out)
    assert (summary.state, summary.report) == ("done", None)
    assert "report.html is not ours" in caplog.text
    with pytest.raises(SlidError, match="Rename it"):
        slid_batch.report(out)
    assert (out / "report.html").read_text() == "mine"
    (out / "report.html").unlink()
    monkeypatch.setattr(writing, "render", None)
    assert "TypeError" in slid_batch.run(corpus, out).warnings[-1]


def test_a_run_over_its_failure_budget_still_has_a_report(out, monkeypatch):
    from slid_batch.commands import corpus_jobs
    from slid_batch.engine.summary import RunSummary

    def fail(*_):
        raise FailureBudgetError("too many", RunSummary("", "run", "", ""))

    monkeypatch.setattr(corpus_jobs, "run_stages", fail)
    with pytest.raises(FailureBudgetError) as caught:
        slid_batch.run(out.with_name("corpus"), out)
    assert caught.value.summary.report == str(out / "report.html")


def test_the_page_stays_small_however_much_there_is(tmp_path):
    write_voice(tmp_path / "c/a.wav", 30)
    ids = [f"{'long ' * 200}{number}" for number in range(400)]
    rows = {
        "id": ids,
        "path": "a.wav",
        "language": [f"dialect {n}" if n % 2 else "en" for n in range(400)],
    }
    pd.DataFrame(rows).to_csv(tmp_path / "c/m.csv", index=False)
    turns = [turn(x, n / 100, n / 100 + 0.01, f"S{n % 9}") for x in ids[:9] for n in range(3000)]
    verdicts = [verdict(x, "de") for x in ids]
    out = write_results(tmp_path / "c/m.csv", tmp_path / "out", turns=turns, identify=verdicts)
    for number in range(20):
        write_model(out, f"m{number}", list(map(str, range(100))))
    slid_batch.report(out, audio=False)
    assert (out / "report.html").stat().st_size < 1_200_000


def test_a_matrix_keeps_every_answer_of_the_rows_that_it_shows():
    matrix = [list(range(1, 9)), *[[0] * 8] * 7]
    shown = charts.confusion("abcdefgh", matrix)
    assert shown["columns"] == [*"ahgfed", "other"]
    assert shown["counts"] == [[1, 8, 7, 6, 5, 4, 5]]


@pytest.mark.parametrize("layout", ["", "{language}"])
@pytest.mark.parametrize("status", ["failed", "no_speech"])
def test_a_corpus_with_nothing_to_hear_gets_its_reasons(tmp_path, layout, status):
    write_voice(tmp_path / "c/de/a.wav")
    stages = {"turns": [], "identify": [verdict("de/a.wav", None)] * (status != "failed")}
    options = {"layout": layout, "statuses": {"de/a.wav": status}}
    out = write_results(tmp_path / "c", tmp_path / "out", **options, **stages)
    slid_batch.report(out)
    assert re.search(f"{status}</td><td>1<.*de/a.wav", (out / "report.html").read_text())
