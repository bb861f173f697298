"""Bring OUT up to date, then retrain its model if the labelled data changed.

python jobs/nightly.py CORPUS OUT [--config conf/nightly.toml]
"""

import argparse
from pathlib import Path
from typing import Any

import slid_batch

CONFIG = Path(__file__).parents[1] / "conf" / "nightly.toml"


def night(corpus: str, out: str, name: str, **options: Any) -> None:
    print(slid_batch.run(corpus, out, **options), flush=True)
    print(slid_batch.retrain(out, name=name, **options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("out")
    parser.add_argument("--name", default="nightly", help="the model's folder in OUT/models")
    parser.add_argument("--config", default=CONFIG)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    arguments = parser.parse_args()
    with slid_batch.as_program():
        night(**vars(arguments))


if __name__ == "__main__":
    main()
