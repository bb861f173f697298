"""Labels from the folders of a path, by a pattern such as `{language}/{gender}`."""

import re

from slid_batch.errors import UsageError

FIELDS = ("language", "speaker", "gender")


class Layout:
    """One step of the pattern for each level below the corpus root; `*` matches anything.

    A step that is only a field names a folder, never the file. A step with other text in it, such
    as `{speaker}_*.wav`, may match the file's name.
    """

    def __init__(self, pattern: str) -> None:
        fields = [field.strip().lower() for field in re.findall(r"\{(.*?)\}", pattern)]
        if not fields or not set(fields) <= set(FIELDS) or len(set(fields)) < len(fields):
            raise UsageError(
                f"the layout {pattern!r} must use {{language}}, {{speaker}} or {{gender}}, each "
                "at most once, as in '{language}/{gender}'."
            )
        steps = [step for step in re.split(r"[/\\]", pattern.strip()) if step not in ("", ".")]
        self._steps = [
            (_step_pattern(step), re.fullmatch(r"\{[^{}]*\}", step) is not None) for step in steps
        ]
        self._field_count = len(fields)

    def labels(self, relative_path: str) -> tuple[dict[str, str], bool]:
        """Return the labels of the steps that match, and whether none of them is missing."""
        names = relative_path.split("/")
        labels: dict[str, str] = {}
        for level, ((step, folder_only), name) in enumerate(zip(self._steps, names, strict=False)):
            match = step.fullmatch(name)
            if match is None or (folder_only and level == len(names) - 1):
                break
            labels |= match.groupdict()
        return labels, len(labels) == self._field_count


def _step_pattern(step: str) -> re.Pattern[str]:
    def translate(piece: str) -> str:
        if piece.startswith("{") and piece.endswith("}"):
            return f"(?P<{piece[1:-1].strip().lower()}>.+?)"
        return ".*" if piece == "*" else re.escape(piece)

    pieces = re.split(r"(\{.*?\}|\*)", step)
    return re.compile("".join(map(translate, pieces)), re.IGNORECASE | re.DOTALL)
