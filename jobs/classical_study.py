"""The published audiobook study from end to end, and its models' scores on unseen speakers.

python jobs/classical_study.py CORPUS OUT [--languages fr,it,es]
"""

import argparse
from pathlib import Path
from typing import Any

import slid_batch
from slid_batch.evaluation.text_tables import text_table

CONFIG = Path(__file__).parents[1] / "conf" / "classical-study.toml"


def study(corpus: str, out: str, languages: str | None, **options: Any) -> None:
    print(slid_batch.extract(corpus, out, **options))
    options["languages"] = languages
    print("\n== Clustering ==\n", slid_batch.cluster(out, **options), sep="\n")
    by_file = slid_batch.train(out, group_by="recording", **options)
    print("\n== Grouped by file, as published ==\n", by_file, sep="\n")
    # This comes last, so that the versions in use are those whose scores hold for new voices.
    by_speaker = slid_batch.train(out, **options)
    print("\n== Across speakers ==\n", by_speaker, sep="\n")

    unseen = {model.name: f"{model.test.accuracy:.1%}" for model in by_speaker.models}
    rows = [[m.name, f"{m.test.accuracy:.1%}", unseen.get(m.name, "-")] for m in by_file.models]
    header = ["model", "by file", f"by {by_speaker.protocol.grouped_by}"]
    print("\n== Accuracy per recording ==\n", *text_table(header, rows), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a tree of Language/Gender/ folders, or a manifest")
    parser.add_argument("out")
    parser.add_argument("--languages", help="study only these, with commas")
    parser.add_argument("--config", default=CONFIG)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    arguments = parser.parse_args()
    with slid_batch.as_program():
        study(**vars(arguments))


if __name__ == "__main__":
    main()
