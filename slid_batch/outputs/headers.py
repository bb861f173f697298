"""What other tools will make of a corpus's files, where the ledger cannot tell."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import BinaryIO

from slid_batch.audio.source import Source
from slid_batch.audio.wav import parse_wav
from slid_batch.corpus.sheets import batches
from slid_batch.errors import DecodeError
from slid_batch.storage import REMOTE_REQUESTS, Location, Value, storage_faults

OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)

_OPUS_HEADER_BYTES = 64


def opus_rates(paths: Sequence[str]) -> list[int]:
    """Return the rate at which Lhotse decodes each Ogg file that we decode at 48 kHz."""
    return _read_each(paths, _opus_rate, OPUS_RATES[-1])


def are_plain_wav(paths: Sequence[str]) -> list[bool]:
    """Return whether each file is 16-bit WAV with a true length, which is all that Kaldi reads."""
    return _read_each(paths, _is_plain_wav, False)


def _read_each(
    paths: Sequence[str], read: Callable[[BinaryIO], Value], otherwise: Value
) -> list[Value]:
    """A file that is out of reach gives `otherwise`: an export does not need the corpus at hand."""

    def read_one(path: str) -> Value:
        try:
            with Location.parse(path).open() as file:
                return read(file)
        except storage_faults(DecodeError):
            return otherwise

    with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
        return list(chain.from_iterable(pool.map(read_one, batch) for batch in batches(paths)))


def _opus_rate(file: BinaryIO) -> int:
    _, is_opus, header = file.read(_OPUS_HEADER_BYTES).partition(b"OpusHead")
    stated = int.from_bytes(header[4:8], "little")
    return next((rate for rate in OPUS_RATES if is_opus and stated <= rate), OPUS_RATES[-1])


def _is_plain_wav(file: BinaryIO) -> bool:
    source = Source(file)
    wav = parse_wav(source)
    if wav is None or wav.dtype != "<i2" or source.read_at(0, 4) != b"RIFF":
        return False
    stated_bytes = int.from_bytes(source.read_at(wav.start - 4, 4), "little")
    return stated_bytes == wav.end - wav.start
