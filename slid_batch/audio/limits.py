"""The most that one recording may be. Past that, it is refused before it costs time or disk."""

from collections.abc import Iterable, Iterator

from slid_batch.audio.blocks import Block
from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.errors import DecodeError

MOST_HOURS = 300
MOST_CHANNELS = 128
LOWEST_RATE, HIGHEST_RATE = 1_000, 3_072_000
# Hours of digital silence in FLAC stay below this; a few crafted bytes can stand for far more.
SAMPLES_PER_BYTE = 2048
SAMPLES_OF_ANY_FILE = 2**26


def check_format(rate: int, channels: int) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise DecodeError(
            f"its sample rate is {rate:,} Hz, and the limits are {LOWEST_RATE:,} to "
            f"{HIGHEST_RATE:,} Hz. Resample it, or mend its header"
        )
    if channels > MOST_CHANNELS:
        raise DecodeError(
            f"it has {channels:,} channels, and the limit is {MOST_CHANNELS}. "
            "Mix it down, or mend its header"
        )


def check_stated_length(seconds: float) -> None:
    if seconds > MOST_HOURS * 3600:
        raise DecodeError(
            f"by its header it lasts {seconds / 3600:,.1f} hours, and the limit is {MOST_HOURS}. "
            "Split it, or mend its header"
        )


def within_limits(blocks: Iterable[Block], file_bytes: int) -> Iterator[Block]:
    """Pass the blocks on, up to the first that goes past a limit."""
    most_samples = SAMPLES_OF_ANY_FILE + SAMPLES_PER_BYTE * file_bytes
    seconds = samples = 0.0
    widest = 1
    for block in blocks:
        check_format(block.rate, len(block.channels))
        widest = max(widest, len(block.channels))  # The tracks stay when the channels grow fewer.
        length = len(block.channels[0]) / block.rate
        seconds += length
        samples += length * max(block.rate, SAMPLE_RATE) * widest
        if round(seconds, 3) > MOST_HOURS * 3600:
            raise DecodeError(f"it lasts more than the limit of {MOST_HOURS} hours. Split it")
        if samples > most_samples:
            raise DecodeError(
                f"its {file_bytes:,} bytes unpack to more than {most_samples:,} samples, the limit "
                "for that size. If it is real audio, save it as WAV"
            )
        yield block
