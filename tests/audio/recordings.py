"""Makes the files that the decoding tests read."""

import io
from dataclasses import replace

import av
import numpy as np
import soundfile
from scipy.signal import lfilter

from slid_batch.audio.decode import decode


def voice(seconds=3.0, rate=16_000, seed=0):
    """Noise with the falling spectrum and the syllable rhythm of speech."""
    length = round(seconds * rate)
    noise = lfilter([1], [1, -0.9], np.random.default_rng(seed).standard_normal(length))
    rhythm = 1.1 + np.sin(2 * np.pi * 3 * np.arange(length) / rate)
    return (0.02 * noise * rhythm).astype(np.float32)


def written(samples, rate=16_000, format="WAV", subtype=None):
    """A file by libsndfile, from samples of shape (time,) or (channels, time)."""
    file = io.BytesIO()
    soundfile.write(file, samples.T, rate, subtype, format=format)
    return file.getvalue()


def encoded(samples, format, codec, rate=16_000, *, video_seconds=0, bit_rate=None, **options):
    """A file by FFmpeg, from samples of shape (time,) or (channels, time)."""
    samples = np.atleast_2d(samples)
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(samples)]
    file = io.BytesIO()
    with av.open(file, "w", format=format, container_options=options) as container:
        video = container.add_stream("mpeg4", rate=5) if video_seconds else None
        audio = container.add_stream(codec, rate=rate, layout=layout)
        if bit_rate:
            audio.bit_rate = bit_rate
        if video:
            video.width = video.height = 32
            for _ in range(5 * video_seconds):
                picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                container.mux(video.encode(picture))
            container.mux(video.encode(None))
        if samples.size:
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
            frame.rate, frame.pts = rate, 0
            container.mux(audio.encode(frame))
            container.mux(audio.encode(None))
        else:
            container.start_encoding()
    return file.getvalue()


def mp3(samples, rate=16_000, **options):
    return encoded(samples, "mp3", "libmp3lame", rate, bit_rate=64_000, **options)


def id3v2(body):
    size = bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\x03\x00\x00" + size + body


def decoded(data, **options):
    with decode(io.BytesIO(data), **options) as audio:
        return replace(audio, samples=audio.samples[:])


def likeness(a, b):
    length = min(len(a), len(b))
    return np.corrcoef(a[:length], b[:length])[0, 1]
