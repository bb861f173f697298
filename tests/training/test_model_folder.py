import json
import shutil
import subprocess
import sys
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

import slid_batch
from slid_batch.config.jobs import JobSections
from slid_batch.errors import UsageError
from slid_batch.stages.identifiers import TrainedIdentifier
from slid_batch.stages.mfcc44 import Mfcc44Stage
from slid_batch.storage import Location
from slid_batch.training.card import read_card, weights_name
from slid_batch.training.model_folder import dump_weights, load_model
from slid_batch.training.versions import save_version, version_numbers
from tests.helpers import slid


@pytest.fixture
def folder(trained, tmp_path):
    """A copy of the KNN's folder, in an OUT of its own."""
    return shutil.copytree(trained[0] / "models" / "knn", tmp_path / "models" / "mine")


@pytest.fixture
def save_svm(trained):
    source = Location.parse(trained[0] / "models" / "svm")
    card = read_card(source)
    files = {card.weights: (source / card.weights).read_bytes()}
    return lambda folder: save_version(folder, card, {"new": True}, files)


class DyingFileSystem(LocalFileSystem):
    """Does nothing more once it has opened or removed `steps` files."""

    cachable = False

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _step(self):
        self.steps -= 1
        if self.steps < 0:
            raise KeyboardInterrupt

    def _open(self, *args, **kwargs):
        self._step()
        return super()._open(*args, **kwargs)

    def rm_file(self, path):
        self._step()
        super().rm_file(path)


def test_a_save_that_dies_at_any_step_leaves_one_whole_model(folder, save_svm, tmp_path):
    seen = set()
    for steps in count():
        copy = shutil.copytree(folder, tmp_path / str(steps))
        try:
            save_svm(Location(DyingFileSystem(steps), str(copy)))
        except KeyboardInterrupt:
            model = load_model(Location.parse(copy))
            seen.add((model.card.kind, type(model.estimator[-1]).__name__))
            if (metrics := copy / "metrics.json").exists():
                assert ("new" in json.loads(metrics.read_text())) == (model.card.kind == "svm")
            assert save_svm(Location.parse(copy)) == version_numbers(Location.parse(copy))[-1]
        else:
            break
    assert seen == {("knn", "KNeighborsClassifier"), ("svm", "RbfSvm")}


def test_retraining_keeps_the_old_version_and_the_user_can_go_back(folder, save_svm, tmp_path):
    (folder / "notes.txt").write_text("mine")
    before = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    assert save_svm(Location.parse(folder)) == 2
    listed = [(row.version, row.kind, row.in_use) for row in slid_batch.models(tmp_path).versions]
    assert listed == [(1, "knn", False), (2, "svm", True)]
    lines = slid("models", tmp_path, "mine", "--use", 1).stdout.splitlines()
    assert ["in use" in line for line in lines] == [False, True, False]
    assert {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()} == before
    assert load_model(Location.parse(folder / "versions" / "2")).card.kind == "svm"


def test_a_run_keeps_its_version_while_another_is_put_in_use(folder, save_svm):
    location, stage = Location.parse(folder), Mfcc44Stage(JobSections())
    card = read_card(location)
    known = {"settings": stage.identity(), "fingerprint": stage.fingerprint}
    card = card.model_copy(update={"features": card.features.model_copy(update=known)})
    save_version(location, card, {}, {card.weights: (folder / card.weights).read_bytes()})
    identifier = TrainedIdentifier(location)
    save_svm(location)
    assert identifier.load_model().card.kind == "knn"


def test_a_model_that_came_without_its_versions_outlives_retraining(folder, save_svm):
    shutil.rmtree(folder / "versions")
    assert save_svm(Location.parse(folder)) == 2
    assert load_model(Location.parse(folder / "versions" / "1")).card.kind == "knn"


@pytest.mark.parametrize(
    ("name", "use", "message"),
    [("other", None, "It has: mine"), (None, 1, "needs the name"), ("mine", 7, "versions: 1")],
)
def test_an_unknown_model_or_version_is_refused(folder, tmp_path, name, use, message):
    with pytest.raises(UsageError, match=message):
        slid_batch.models(tmp_path, name, use=use)


def test_a_model_loads_from_a_url(save_svm, tmp_path):
    remote = Location.parse(f"memory://{tmp_path.name}")
    assert [save_svm(remote), save_svm(remote)] == [1, 2]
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


def test_weights_with_a_type_outside_the_list_are_refused(folder):
    weights, location = dump_weights(Fraction(1, 2)), Location.parse(folder)
    card = read_card(location).model_copy(update={"weights": weights_name(weights, "skops")})
    save_version(location, card, {}, {card.weights: weights})
    with pytest.raises(UsageError, match=r"fractions\.Fraction"):
        load_model(location)


def test_a_model_refuses_other_columns_and_other_settings(folder):
    model = load_model(Location.parse(folder))
    own = {"slicing": {"seconds": 4}}
    assert model.probabilities(np.empty((0, 12), np.float32), settings=own).shape == (0, 3)
    with pytest.raises(UsageError, match="rows of 12"):
        model.probabilities(np.zeros((1, 44), np.float32))
    with pytest.raises(UsageError, match=r"seconds = 4, and these have slicing\.seconds = 2"):
        model.probabilities(np.zeros((1, 12), np.float32), settings={"slicing": {"seconds": 2}})


def test_reading_the_card_does_not_import_scikit_learn(folder):
    program = (
        "import sys\n"
        "from slid_batch.storage import Location\n"
        "from slid_batch.training.card import read_card\n"
        "print(read_card(Location.parse(sys.argv[1])).kind, 'sklearn' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, folder], text=True)
    assert output == "knn False\n"
