"""From raw calls to training manifests: one speaker in each segment, one language in each folder.

python jobs/curate_for_asr.py CORPUS OUT DEST [--format lhotse] [--languages de,it]
"""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import fsspec

import slid_batch
from slid_batch.corpus.labels import language_code

CONFIG = Path(__file__).parents[1] / "conf" / "curate-for-asr.toml"
PREFIX = "language="


def curate(
    corpus: str, out: str, dest: str, format: str, languages: str | None, **options: Any
) -> None:
    print(slid_batch.run(corpus, out, **options))
    heard = slid_batch.open_results(out).pandas("turns", ["language"])["language"].dropna()
    # A language that has left the corpus is exported too, which empties its manifest.
    chosen = {*heard.unique(), *exported_before(dest)}
    if languages:  # German and de are one folder.
        chosen = set(filter(None, map(language_code, languages.split(","))))
    for language in sorted(chosen):
        folder = f"{dest.rstrip('/')}/{PREFIX}{quote(language, safe='')}"
        summary = slid_batch.export(out, folder, format=format, languages=[language], **options)
        print(f"\n== {language} ==", summary, sep="\n")
    if not chosen:
        print("No turn has a language, so there is nothing to export.")


def exported_before(dest: str) -> list[str]:
    filesystem, path = fsspec.url_to_fs(dest)
    with suppress(FileNotFoundError):
        names = (each.rstrip("/").rpartition("/")[2] for each in filesystem.ls(path, detail=False))
        return [unquote(name.removeprefix(PREFIX)) for name in names if name.startswith(PREFIX)]
    return []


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
    try:
        curate(**vars(parser.parse_args()))
    except slid_batch.SlidError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
