"""What a file's extension says about it. Imports nothing heavy, so that planning stays quick."""

from typing import NamedTuple


class Headerless(NamedTuple):
    """A mono telephone format that only its extension can tell."""

    demuxer: str
    sample_rate: int | None
    """None where the codec fixes it."""
    bytes_per_second: int


HEADERLESS: dict[str, Headerless] = {
    **dict.fromkeys(["ul", "ulaw", "mulaw", "pcmu", "ulw"], Headerless("mulaw", 8_000, 8_000)),
    **dict.fromkeys(["al", "alaw", "pcma", "alw"], Headerless("alaw", 8_000, 8_000)),
    "gsm": Headerless("gsm", 8_000, 1_650),
    "g722": Headerless("g722", None, 8_000),
    "g723": Headerless("g723_1", None, 800),
    "g729": Headerless("g729", None, 1_000),
    "sln": Headerless("s16le", 8_000, 16_000),
    "sln44": Headerless("s16le", 44_100, 88_200),
    **{
        f"sln{khz}": Headerless("s16le", khz * 1_000, khz * 2_000)
        for khz in (12, 16, 24, 32, 48, 96, 192)
    },
}

_EXTENSIONS_BY_BYTES_PER_SECOND = {
    1_600: "amr awb 3ga dss qcp lbc",
    4_000: "opus spx",
    12_000: "ogg oga weba m4a m4b m4r aac adts wma mka ra oma aa3 mpc",
    16_000: "mp3 mp2 mp1 mpa mpga",
    20_000: "flac wv ape tta tak shn alac",
    32_000: "wav wave bwf rf64 w64 sph nist au snd voc ircam sox ac3 eac3 ec3 3gp 3gpp 3g2 webm",
    176_000: "aif aiff aifc caf dts dtshd mlp thd dsf dff",
    250_000: "mp4 m4v mov qt mkv avi wmv asf flv f4v ogv ogm mpg mpeg vob ts mts m2ts mxf rm rmvb "
    "dv nut wtv",
}
_BYTES_PER_SECOND = {
    **{ext: rate for rate, exts in _EXTENSIONS_BY_BYTES_PER_SECOND.items() for ext in exts.split()},
    **{ext: headerless.bytes_per_second for ext, headerless in HEADERLESS.items()},
}

EXTENSIONS: frozenset[str] = frozenset(_BYTES_PER_SECOND)
"""What makes a file in a folder a recording: lower case, without the dot."""


def normalise(extension: str) -> str:
    return extension.lower().removeprefix(".")


def typical_bytes_per_second(extension: str) -> float:
    """Guess how many bytes a second of audio takes. Good enough to balance shards, no more."""
    return float(_BYTES_PER_SECOND.get(normalise(extension), 16_000))
