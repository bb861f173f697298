"""The peer of `slid extract`: python -m tests.benchmarks.librosa_peer FOLDER PROCESSES"""

import sys
from pathlib import Path

import joblib

from tests.oracle import librosa_file

if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).iterdir())
    rows = joblib.Parallel(int(sys.argv[2]))(joblib.delayed(librosa_file)(file) for file in files)
    print(sum(map(len, rows)), "slices")
