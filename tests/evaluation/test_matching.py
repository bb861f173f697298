import pandas as pd

from slid_batch.evaluation import matching
from slid_batch.evaluation.rttm import Reference


def test_namesakes_in_many_folders_are_not_each_compared_with_all(monkeypatch):
    folders = [f"day{number}" for number in range(300)]
    ids = pd.Series([f"{folder}/call.wav" for folder in folders])
    recordings = pd.DataFrame({"recording_id": ids, "exported_id": ids, "path": "/calls/" + ids})
    references = [Reference("call", None, folder, None, None) for folder in folders]
    plain, names_read = matching._plain, []
    monkeypatch.setattr(matching, "_plain", lambda name: names_read.append(name) or plain(name))
    found = matching.match_references(references, recordings).found
    assert found == dict(zip(ids, references, strict=True))
    assert len(names_read) < 10 * len(folders)
