"""Scores as text for a terminal. Long lists are cut short; the saved JSON has them whole."""

from collections.abc import Iterable, Sequence

from slid_batch.evaluation.diarization import DiarizationError, DiarizationScores
from slid_batch.evaluation.identification import MISLABEL_CONFIDENCE, LanguageScores
from slid_batch.evaluation.text_tables import number, text_table

_ROWS_SHOWN, _NAMES_SHOWN, _CONFUSIONS_SHOWN = 10, 5, 3


def some_of(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def describe_languages(scores: LanguageScores) -> str:
    lines = [
        f"Languages of {_recordings(scores.count)} with a label",
        f"  Accuracy {scores.accuracy:.1%}, macro F1 {scores.macro_f1:.1%}",
        f"  Identified {scores.identified_share:.1%}, "
        f"with precision {number(scores.identified_precision)}",
    ]
    if scores.calibration_error is not None:
        lines.append(f"  Expected calibration error {scores.calibration_error:.3f}")
    if scores.unanswered:
        lines.append(f"  Too short or without speech, and counted as wrong: {scores.unanswered:,}")
    if scores.unnameable:
        names = some_of([f"{name} ({count:,})" for name, count in scores.unnameable.items()])
        lines += [
            f"  The model cannot name these, or --languages left them out: {names}",
            f"  They count as wrong. Accuracy without them: {number(scores.nameable_accuracy)}",
        ]
    tables = (_by_language, _by_duration, _calibration, _thresholds, _mislabels)
    return "\n\n".join(filter(None, ["\n".join(lines), *(table(scores) for table in tables)]))


def describe_turns(scores: DiarizationScores) -> str:
    rate, missed, false_alarm, confusion = _shares(scores.error)
    worst = sorted(scores.recordings, key=lambda each: -each.error.rate)[:_ROWS_SHOWN]
    title = "recording" if len(worst) == len(scores.recordings) else "worst recordings"
    rows = [
        (r.recording_id, *_shares(r.error), f"{r.found_speakers} of {r.reference_speakers}")
        for r in worst
    ]
    return (
        f"Turns of {_recordings(len(scores.recordings))}, with overlap scored and a collar of "
        f"{scores.collar:g} s on each side\n"
        f"  Diarization error {rate}: missed {missed}, false alarm {false_alarm}, "
        f"confusion {confusion}\n"
        f"  Speaker count exact in {scores.speaker_count_accuracy:.1%}, "
        f"off by {scores.speaker_count_error:.2f} on average\n\n"
        + _table((title, "error", "missed", "false alarm", "confusion", "speakers"), rows)
    )


def _shares(error: DiarizationError) -> list[str]:
    parts = (error.missed, error.false_alarm, error.confusion)
    shares = (seconds / error.speech if error.speech else None for seconds in parts)
    return [number(share) for share in (error.rate, *shares)]


def _by_language(scores: LanguageScores) -> str:
    def taken_for(language: str) -> str:
        row = scores.confusion_matrix[scores.labels.index(language)]
        wrong = [(x, n) for x, n in zip(scores.labels, row, strict=True) if n and x != language]
        wrong.sort(key=lambda pair: -pair[1])
        return ", ".join(f"{label} {count:,}" for label, count in wrong[:_CONFUSIONS_SHOWN])

    rows = (
        (
            name,
            f"{own.count:,}",
            *map(number, (own.recall, own.precision, own.f1)),
            taken_for(name),
        )
        for name, own in scores.per_language.items()
    )
    return _table(("declared", "recordings", "recall", "precision", "F1", "taken for"), rows)


def _by_duration(scores: LanguageScores) -> str:
    rows = []
    for each in scores.by_duration:
        end = f"to {each.longest:g} s" if each.longest else "s up"
        rows.append((f"{each.shortest:g} {end}", f"{each.count:,}", number(each.accuracy)))
    return _table(("duration", "recordings", "accuracy"), rows)


def _calibration(scores: LanguageScores) -> str:
    rows = (
        (
            f"{b.lowest:.1f} to {b.highest:.1f}",
            f"{b.count:,}",
            f"{b.confidence:.1%}",
            f"{b.accuracy:.1%}",
        )
        for b in scores.calibration
    )
    return _table(("confidence", "recordings", "mean", "accuracy"), rows)


def _thresholds(scores: LanguageScores) -> str:
    rows = (
        (
            f"{each.min_confidence:.2f}",
            f"{each.count:,}",
            f"{each.hours:,.3f}",
            number(each.precision),
            number(each.precision_by_hours),
        )
        for each in scores.thresholds
    )
    return _table(("min confidence", "recordings", "hours kept", "precision", "by hours"), rows)


def _mislabels(scores: LanguageScores) -> str:
    if not scores.mislabels:
        return ""
    rows = (
        (each.recording_id, each.declared, each.identified, f"{each.confidence:.3f}")
        for each in scores.mislabels[:_ROWS_SHOWN]
    )
    return (
        f"  Probably mislabelled (another language at {MISLABEL_CONFIDENCE:g} or more): "
        f"{len(scores.mislabels):,}\n"
        + _table(("recording", "declared", "identified", "confidence"), rows)
    )


def _recordings(count: int) -> str:
    return "1 recording" if count == 1 else f"{count:,} recordings"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Indent a table; nothing for no rows."""
    listed = list(rows)
    return "\n".join(f"  {line}" for line in text_table(header, listed)) if listed else ""
