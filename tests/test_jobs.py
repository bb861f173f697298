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
    assert {f.parent.name for f in tmp_path.glob("out/models/*/model.json")} == {"knn", "svm", "rf"}
