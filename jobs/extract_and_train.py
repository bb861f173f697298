"""Extract features and train classifiers on one Dask cluster: a script to copy and adapt.

python jobs/extract_and_train.py MANIFEST OUT SCHEDULER
"""

import argparse

from distributed import Client

import slid_batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="with path, language and speaker columns")
    parser.add_argument("out")
    parser.add_argument("scheduler", help="such as tcp://127.0.0.1:8786")
    arguments = parser.parse_args()
    with slid_batch.as_program(), Client(arguments.scheduler) as client:
        print(slid_batch.extract(arguments.manifest, arguments.out, client=client))
        print(slid_batch.train(arguments.out, client=client))


if __name__ == "__main__":
    main()
