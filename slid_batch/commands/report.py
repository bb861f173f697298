"""`slid report`, and the report that ends `slid run`."""

import logging

from slid_batch.config.settings import Config, load_settings
from slid_batch.credentials import redact_message
from slid_batch.engine.store import Store
from slid_batch.engine.summary import RunSummary
from slid_batch.errors import SlidError
from slid_batch.outputs.report.writing import Report, write_report
from slid_batch.storage import Location, PathOrUrl

_log = logging.getLogger(__name__)


def report(out: PathOrUrl, *, audio: bool | None = None, config: Config | None = None) -> Report:
    """Write `out/report.html`. `out` remembers `audio`: whether it holds excerpts to listen to."""
    store = Store.existing(out)
    state = store.state()
    remembered = state.get("settings", {})
    chosen = load_settings(config, {"report": {"audio": audio}}, remembered=remembered).report
    if state and chosen != load_settings(None, {}, remembered=remembered).report:
        store.remember(
            Location.parse(state["corpus"]), remembered | {"report": chosen.model_dump()}
        )
    return write_report(store, audio=chosen.audio)


def end_run(out: PathOrUrl, summary: RunSummary) -> None:
    """The tables are complete by now, so a fault here is a warning."""
    try:
        store = Store.existing(out)
        audio = load_settings(None, {}, remembered=store.state().get("settings")).report.audio
        # A run that decoded nothing must not start here.
        written = write_report(store, audio=audio, may_decode=summary.processed > 0)
    except Exception as error:
        cause = str(error) if isinstance(error, SlidError) else f"{type(error).__name__}: {error}"
        summary.warnings.append(
            f"the tables are saved, but the report is not: {redact_message(cause)}\n"
            f"To try again, run: slid report {summary.out}"
        )
        _log.warning("%s", summary.warnings[-1])
    else:
        summary.report, summary.findings = written.file, written.findings
