import subprocess
import sys
from pathlib import Path

from tests.helpers import write_voice

JOBS = Path(__file__).parents[1] / "jobs"


def test_extract_and_train(tmp_path, client):
    rows = ["path,language,speaker"]
    for index in range(10):
        write_voice(tmp_path / f"{index}.wav", seed=index)
        rows.append(f"{index}.wav,{['de', 'it'][index % 2]},{index}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    arguments = [tmp_path / "list.csv", tmp_path / "out", client.scheduler.address]
    subprocess.run([sys.executable, JOBS / "extract_and_train.py", *arguments], check=True)
    assert (tmp_path / "out" / "models" / "svm" / "model.json").exists()


def test_the_classical_study_scores_high_by_file_and_collapses(corpora, tmp_path, client):
    arguments = [corpora / "telephone", tmp_path / "out", "--languages", "fr,it,es"]
    command = [sys.executable, JOBS / "classical_study.py", *arguments]
    output = subprocess.check_output([*command, "--scheduler", client.scheduler.address], text=True)
    assert "Ward" in output
    for line in output.splitlines()[-3:]:
        by_file, by_voice = (float(cell.rstrip("%")) for cell in line.split()[1:])
        assert by_file > 90
        assert by_voice < 70
