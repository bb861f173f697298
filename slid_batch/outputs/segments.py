"""The stretches of audio on their way out, with an account of all that is dropped."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slid_batch.audio.samples import MOST_TRACKS, SAMPLE_RATE
from slid_batch.outputs.carried import carry
from slid_batch.outputs.ids import safe_ids
from slid_batch.outputs.summary import ExportSummary
from slid_batch.outputs.trimming import Pieces
from slid_batch.speech.runs import Ranges, length_of
from slid_batch.stages.rows import ranges_of

_SAMPLES_PER_HOUR = 3600 * SAMPLE_RATE


class Segments:
    """Turns or whole recordings, as `ranges` of samples and a row of `rows` for each.

    `rows` has `owner` (a row of the ledger, `recordings`), `channel`, `speaker`, `language` and
    `confidence`. All channels of all recordings lie end to end on one axis, so that work on the
    ranges needs no loop over recordings.
    """

    def __init__(self, recordings: pa.Table, rows: pa.Table, summary: ExportSummary) -> None:
        self.recordings, self.summary = recordings, summary
        offsets = recordings["offset"].fill_null(0).to_numpy()
        self._offsets = np.rint(offsets * SAMPLE_RATE).astype(np.int64)
        durations = recordings["duration"].fill_null(0).to_numpy()
        self._lengths = np.rint(durations * SAMPLE_RATE).astype(np.int64)
        widths = (self._lengths + 1) * (MOST_TRACKS + 1)
        self._origins = widths.cumsum() - widths
        self.rows, self.ranges = rows.drop_columns(["start", "end"]), self.place(rows)

    def place(self, rows: pa.Table) -> Ranges:
        """Return where rows of `owner`, `channel`, `start` and `end` lie on the axis."""
        within = ranges_of({name: rows[name].to_numpy() for name in ("start", "end")})
        owners = rows["owner"].to_numpy()
        within -= self._offsets[owners, None]
        return np.clip(within, 0, self._lengths[owners, None]) + self.track_origins(rows)[:, None]

    def track_origins(self, rows: pa.Table) -> NDArray[np.int64]:
        owners, tracks = rows["owner"].to_numpy(), rows["channel"].fill_null(-1).to_numpy() + 1
        return np.asarray(self._origins[owners] + tracks * (self._lengths[owners] + 1))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.ranges[:, 1] - self.ranges[:, 0]

    def of_recordings(self, column: str) -> pa.ChunkedArray:
        return self.recordings[column].take(self.rows["owner"])

    def keep(self, is_kept: pa.ChunkedArray | NDArray[np.bool_], *, otherwise: str) -> None:
        """Drop the rows for which `is_kept` is false or null."""
        sources = np.flatnonzero(pc.coalesce(is_kept, False))
        if len(sources) < len(self.rows):
            self.replace(Pieces(self.ranges[sources], sources), lost=otherwise)

    def replace(self, pieces: Pieces, *, lost: str) -> None:
        if samples := length_of(self.ranges) - length_of(pieces.ranges):
            dropped = self.summary.dropped_hours
            dropped[lost] = dropped.get(lost, 0) + samples / _SAMPLES_PER_HOUR
        self.ranges, self.rows = pieces.ranges, self.rows.take(pieces.sources)

    def count_kept(self) -> None:
        self.summary.segments = len(self.rows)
        self.summary.recordings = len(self.rows["owner"].unique())
        self.summary.hours = length_of(self.ranges) / _SAMPLES_PER_HOUR

    def describe(self, metadata: pa.Table | None) -> pa.Table:
        """Return all that the formats write, with times in the file, by recording and time.

        `metadata` has a row for each of `recordings`.
        """
        order = pa.table(
            {
                "recording": pc.rank(self.recordings["recording_id"]).take(self.rows["owner"]),
                "start": self.ranges[:, 0] - self.track_origins(self.rows),
            }
        )
        sources = pc.sort_indices(order, [("recording", "ascending"), ("start", "ascending")])
        self.ranges, self.rows = self.ranges[sources.to_numpy()], self.rows.take(sources)
        rows, ranges = self.rows, self.ranges - self.track_origins(self.rows)[:, None]
        ranges += self._offsets[rows["owner"].to_numpy(), None]
        recording = safe_ids(self.recordings["recording_id"]).take(rows["owner"])
        is_part = pc.or_(*(self.recordings[name].is_valid() for name in ("offset", "channel")))
        files = safe_ids(pc.if_else(is_part, self.recordings["path"], None))
        is_turn, declared_speaker = rows["speaker"].is_valid(), self.of_recordings("speaker")
        own_speaker = _joined(recording, pc.replace_substring_regex(rows["speaker"], r"\W", "_"))
        milliseconds = (pa.array(side * 1000 // SAMPLE_RATE).cast(pa.string()) for side in ranges.T)
        times = (pc.ascii_lpad(side, 8, "0") for side in milliseconds)
        return pa.table(
            {
                "id": _joined(pc.coalesce(own_speaker, recording), *times),
                "recording": recording,
                # Several recordings may share a file.
                "file_id": pc.coalesce(files.take(rows["owner"]), recording),
                **{
                    name: self.of_recordings(name)
                    for name in ("recording_id", "path", "sample_rate", "channels")
                },
                "file_duration": self.of_recordings("file_duration"),
                "channel": rows["channel"],
                "start": ranges[:, 0] / SAMPLE_RATE,
                "end": ranges[:, 1] / SAMPLE_RATE,
                "duration": self.lengths / SAMPLE_RATE,
                "speaker": pc.coalesce(own_speaker, declared_speaker),
                "turn_speaker": rows["speaker"],
                # A recording's declared gender may not be that of this turn's speaker.
                "gender": pc.if_else(is_turn, None, self.of_recordings("gender")),
                "language": rows["language"],
                "confidence": pc.round(rows["confidence"], 6),
                "declared_language": self.of_recordings("language"),
                "declared_speaker": declared_speaker,
                **({} if metadata is None else self._carry(metadata)),
            }
        )

    def _carry(self, metadata: pa.Table) -> dict[str, pa.ChunkedArray]:
        owners = self.rows["owner"]
        is_uncut = self.lengths == self._lengths[owners.to_numpy()]
        # Words may be among what a damaged file has lost.
        is_intact = np.asarray(pc.equal(self.of_recordings("status"), "ok"))
        is_whole = is_uncut & is_intact & np.asarray(self.rows["speaker"].is_null())
        if "text" in metadata.column_names:
            has_text = np.asarray(metadata["text"].is_valid().take(owners))
            if lost := np.count_nonzero(has_text & ~is_whole):
                self.summary.notes.append(
                    f"Segments left without their recording's transcript: {lost:,}. It describes "
                    "only the whole recording, not a turn, a cut or a damaged file."
                )
        return carry(metadata, owners, is_whole)


def _joined(*parts: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*parts, "-")


def owned(rows: pa.Table, recordings: pa.Table) -> pa.Table:
    """Replace `recording_id` by `owner`, its row in `recordings`.

    Rows without one are dropped: a run may have added them since the ledger was read.
    """
    owners = pc.index_in(rows["recording_id"], recordings["recording_id"])
    rows = rows.drop_columns("recording_id").append_column("owner", owners)
    return rows.filter(owners.is_valid()) if owners.null_count else rows
