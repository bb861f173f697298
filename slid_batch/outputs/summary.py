"""What an export kept, and why it dropped the rest."""

from dataclasses import dataclass, field

from slid_batch.outputs.destination import PRIVATE
from slid_batch.outputs.durations import format_time

_FAULTS_SHOWN = 5


@dataclass
class ExportSummary:
    """`hours` and `dropped_hours` add up to the hours of all turns, or of all recordings."""

    dest: str
    format: str
    by: str
    segments: int = 0
    recordings: int = 0
    hours: float = 0.0
    dropped_hours: dict[str, float] = field(default_factory=dict)
    skipped_recordings: dict[str, int] = field(default_factory=dict)
    """By status, the recordings that had nothing to export."""
    faults: dict[str, str] = field(default_factory=dict)
    """By recording, why its audio could not be cut."""
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """The files and folders written in `dest`."""

    def __str__(self) -> str:
        total = self.hours + sum(self.dropped_hours.values())
        lines = [
            f"Kept {format_time(self.hours)} of {format_time(total)}, by {self.by}: "
            f"{_count(self.segments, 'segment')} of {_count(self.recordings, 'recording')}",
            *(
                f"  dropped {format_time(hours)}: {why}"
                for why, hours in self.dropped_hours.items()
            ),
            *(
                f"  skipped {_count(n, 'recording')}: {s}"
                for s, n in self.skipped_recordings.items()
            ),
            *(f"  {name}: {why}" for name, why in list(self.faults.items())[:_FAULTS_SHOWN]),
        ]
        if len(self.faults) > _FAULTS_SHOWN:
            lines.append(f"  All {len(self.faults):,} are in {PRIVATE}/{self.format}.json.")
        written = f"Written to {self.dest}: {', '.join(self.files) or 'nothing'}"
        return "\n".join([*lines, *self.notes, written])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
