"""Common Voice's features, extracted once for all the benchmarks that learn from them."""

import shutil
from pathlib import Path

import slid_batch
from tests.helpers import CORPORA

KEPT = Path(__file__).parents[2] / "build" / "benchmarks" / "commonvoice"


def fresh_out(folder):
    """Return an OUT with the `encoder` and `prosody` features, and nothing trained yet."""
    slid_batch.extract(CORPORA / "commonvoice" / "manifest.csv", KEPT, features="encoder,prosody")
    return shutil.copytree(KEPT, folder / "commonvoice")
