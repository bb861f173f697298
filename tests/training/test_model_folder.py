import json
import shutil
import subprocess
import sys
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

from slid_batch.errors import UsageError
from slid_batch.storage import Location
from slid_batch.training.card import read_card
from slid_batch.training.model_folder import dump_weights, load_model, save_model, weights_name


@pytest.fixture
def folder(trained, tmp_path):
    """A copy of the KNN's folder."""
    return shutil.copytree(trained[0].models[0].folder, tmp_path / "model")


@pytest.fixture
def svm(trained):
    """The SVM's card and weights."""
    source = Location.parse(trained[0].models[1].folder)
    card = read_card(source)
    return card, (source / card.weights).read_bytes()


class DyingFileSystem(LocalFileSystem):
    """Does nothing more once it has opened or removed `steps` files."""

    cachable = False

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _step(self):
        self.steps -= 1
        if self.steps < 0:
            raise InterruptedError

    def _open(self, *args, **kwargs):
        self._step()
        return super()._open(*args, **kwargs)

    def rm_file(self, path):
        self._step()
        super().rm_file(path)


def test_a_save_that_dies_at_any_step_leaves_one_whole_model(folder, svm, tmp_path):
    seen = set()
    for steps in count():
        copy = shutil.copytree(folder, tmp_path / str(steps))
        try:
            save_model(Location(DyingFileSystem(steps), str(copy)), *svm, {"new": True})
        except InterruptedError:
            model = load_model(Location.parse(copy))
            seen.add((model.card.kind, type(model.pipeline[-1]).__name__))
            if (metrics := copy / "metrics.json").exists():
                assert ("new" in json.loads(metrics.read_text())) == (model.card.kind == "svm")
        else:
            break
    assert seen == {("knn", "KNeighborsClassifier"), ("svm", "SVC")}


def test_retraining_removes_the_old_weights_and_nothing_else(folder, svm):
    (folder / "notes.txt").write_text("mine")
    for _ in range(2):
        save_model(Location.parse(folder), *svm, {})
        names = {file.name for file in folder.iterdir()}
        assert names == {"model.json", "metrics.json", "notes.txt", svm[0].weights}


def test_a_model_loads_from_a_url(svm, tmp_path):
    remote = Location.parse(f"memory://{tmp_path.name}")
    save_model(remote, *svm, {})
    assert load_model(remote).labels == ("de", "es", "it")
    remote.remove_tree()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2, "labels": None}, "format version 2.*Upgrade"),
        ({"weights": "../other.skops"}, r"damaged \(weights"),
        ({"weights": f"weights-{'0' * 16}.skops"}, "missing or damaged"),
    ],
)
def test_a_card_that_cannot_be_followed_is_refused(folder, change, message):
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        load_model(Location.parse(folder))


@pytest.mark.parametrize("pattern", ["model.json", "weights-*"])
def test_a_truncated_file_is_refused(folder, pattern):
    file = next(folder.glob(pattern))
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(UsageError, match="damaged"):
        load_model(Location.parse(folder))


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="not a model folder"):
        load_model(Location.parse(tmp_path))


def test_weights_with_a_type_outside_the_list_are_refused(folder, svm):
    weights = dump_weights(Fraction(1, 2))
    card = svm[0].model_copy(update={"weights": weights_name(weights)})
    save_model(Location.parse(folder), card, weights, {})
    with pytest.raises(UsageError, match=r"fractions\.Fraction"):
        load_model(Location.parse(folder))


def test_probabilities_take_no_rows_but_not_other_columns(folder):
    model = load_model(Location.parse(folder))
    assert model.probabilities(np.empty((0, 12), np.float32)).shape == (0, 3)
    with pytest.raises(UsageError, match="rows of 12"):
        model.probabilities(np.zeros((1, 44), np.float32))


def test_reading_the_card_does_not_import_scikit_learn(folder):
    program = (
        "import sys\n"
        "from slid_batch.storage import Location\n"
        "from slid_batch.training.card import read_card\n"
        "print(read_card(Location.parse(sys.argv[1])).kind, 'sklearn' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, folder], text=True)
    assert output == "knn False\n"
