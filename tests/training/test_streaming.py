from types import SimpleNamespace

import numpy as np
import pytest

from slid_batch.training import sampling, streaming
from slid_batch.training.classical import Size, recipe_for
from tests.training.tables import dataset_in, planted, recordings_of, speakers, write_features


@pytest.mark.parametrize("most_piles", [2, 32], ids=["three rounds", "one round"])
def test_every_block_mixes_all_files_and_no_row_is_lost(tmp_path, client, monkeypatch, most_piles):
    monkeypatch.setattr(streaming, "_MOST_PILES", most_piles)
    for module in (sampling, streaming):
        monkeypatch.setattr(module, "CHUNK_BYTES", 120_000)
    recordings = recordings_of(speakers(de=50, es=50, it=50), each=10)
    values = planted(recordings, segments=10)
    data = dataset_in(write_features(tmp_path, recordings, values, per_part=100), client)
    futures = streaming.shuffled_blocks(data, data.used, client, seed=0)
    blocks = client.gather(futures)
    assert len(blocks) >= 7
    for block in blocks:
        shares = [np.mean(block[:, -1] == code) for code in range(3)]
        assert shares == pytest.approx([1 / 3] * 3, abs=0.04)
    expected = np.column_stack([values, np.arange(3).repeat(5000)])
    assert np.array_equal(*(np.unique(x, axis=0) for x in (np.concatenate(blocks), expected)))

    plan = recipe_for("nb", Size(12, 3, 100, 100), 0).streaming({}, len(values))
    sample = sampling.read_sample(data.recordings, data.recordings.segments, client)
    model = streaming.fit_streaming(plan, sample, futures, client, labels=3, seed=0)
    assert model[-1].class_count_.tolist() == [5000] * 3


def pieces_per_block(blocks, rows=1000):
    """Shuffle as many hands as blocks, with a client that runs each task at once."""

    def submit(function, *arguments, **_):
        result = function(*arguments)
        if function is np.concatenate:
            pieces.append(len(arguments[0]))
            assert rows / 2 < len(result) < rows * 1.1
        return result

    pieces, hands = [], list(np.zeros((blocks, rows, 1), np.float32))
    shuffled = streaming._shuffle(hands, blocks, [0], SimpleNamespace(submit=submit))
    assert sum(map(len, shuffled)) == blocks * rows
    return sum(pieces) / blocks


def test_the_pieces_of_a_block_grow_only_with_the_logarithm_of_the_rows():
    assert [pieces_per_block(blocks) for blocks in (32, 1024)] == [32, 64]
    assert pieces_per_block(200) < 64
