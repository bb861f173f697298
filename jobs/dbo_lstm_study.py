"""The published DBO-LSTM study on your corpus, scored on unseen speakers: its tables and figures.

python jobs/dbo_lstm_study.py CORPUS OUT [--features encoder] [--optimisers dbo,pso,aco]
"""

import argparse
from pathlib import Path
from typing import Any, get_args

import slid_batch
from slid_batch.config.settings import load_settings
from slid_batch.config.training import SelectionMethod
from slid_batch.outputs.lstm_study import LstmStudy
from slid_batch.storage import Location

CONFIG = Path(__file__).parents[1] / "conf" / "dbo-lstm-study.toml"


def study(
    corpus: str,
    out: str,
    features: str | None,
    optimisers: str,
    languages: str | None,
    ray: str | None,
    config: str,
    **cluster: Any,
) -> None:
    first, *rivals = dict.fromkeys(name.strip().lower() for name in optimisers.split(","))
    for method in rivals:  # A misspelt one must not wait for the others to be trained.
        load_settings(config, {"train": {"select": method}})
    chosen = {"features": features, "languages": languages, "select": first}
    settings = load_settings(config, {"train": chosen})
    if "lstm" not in settings.train.model or "none" in (first, *rivals):
        raise slid_batch.UsageError(
            "the study needs lstm in train.model, and optimisers, not none."
        )
    features = settings.train.features or "prosody"
    sections = settings.model_dump(exclude_unset=True)
    options: dict[str, Any] = {"features": features, **cluster}
    print(slid_batch.extract(corpus, out, config=config, **options), end="\n\n")

    summary = slid_batch.train(out, config=sections, ray=ray, **options)
    lstms = {first: summary.models[-1]}
    # The rivals change only the features: their LSTM has the settings that were just found.
    tuned = {name: value for name, value in lstms[first].parameters.items() if name != "epochs"}
    sections["lstm"] = sections.get("lstm", {}) | tuned | {"folds": 2}
    sections["train"] |= {"model": "lstm", "tune": False}
    for method in rivals:
        trained = slid_batch.train(
            out, select=method, name=f"lstm-{method}", config=sections, **options
        )
        lstms[method] = trained.models[0]

    found, folder = LstmStudy(summary, lstms), Location.parse(out) / "lstm_study"
    found.save(folder)
    print(f"{found}\n\nTables and figures: {folder}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a manifest, or a folder with a layout in the configuration")
    parser.add_argument("out")
    parser.add_argument("--features", help="prosody, as published, or encoder")
    parser.add_argument(
        "--optimisers",
        default=",".join(get_args(SelectionMethod)),
        help="with commas; the first gets the search and the other models (default: %(default)s)",
    )
    parser.add_argument("--languages", help="study only these, with commas")
    parser.add_argument("--ray", help="a Ray cluster for the search")
    parser.add_argument("--config", default=CONFIG)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    arguments = parser.parse_args()
    with slid_batch.as_program():
        study(**vars(arguments))


if __name__ == "__main__":
    main()
