"""From raw calls to training manifests: one speaker in each segment, one language in each folder.

python jobs/curate_for_asr.py CORPUS OUT DEST [--format lhotse] [--languages de,it]
"""

import argparse
from pathlib import Path
from typing import Any

import slid_batch

CONFIG = Path(__file__).parents[1] / "conf" / "curate-for-asr.toml"


def curate(
    corpus: str, out: str, dest: str, format: str, languages: str | None, **options: Any
) -> None:
    print(slid_batch.run(corpus, out, **options))
    summary = slid_batch.export(
        out, dest, format=format, languages=languages, per_language=True, **options
    )
    print(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a folder or manifest of calls")
    parser.add_argument("out", help="the tables; keep them, and a rerun analyses only new calls")
    parser.add_argument("dest", help="gets a folder for each language")
    parser.add_argument("--format", default="nemo", choices=["nemo", "lhotse", "kaldi", "audio"])
    parser.add_argument("--languages", help="export only these, with commas")
    parser.add_argument("--config", default=CONFIG)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    arguments = parser.parse_args()
    with slid_batch.as_program():
        curate(**vars(arguments))


if __name__ == "__main__":
    main()
