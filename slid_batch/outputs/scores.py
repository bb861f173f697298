"""OUT's identified languages, scored against the declared ones."""

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.labels import spoken_key
from slid_batch.corpus.recordings import map_distinct
from slid_batch.engine.store import Ledger
from slid_batch.evaluation.identification import LanguageScores, score_languages
from slid_batch.outputs.dialects import Dialects

TRAINED_WARNING = (
    "the model came from slid train. On the speakers that it was trained on, these scores are too "
    "high; its metrics.json has those on unseen speakers."
)


def language_scores(ledger: Ledger, verdicts: pa.Table) -> LanguageScores | None:
    """`verdicts` is the `languages` table. Return None if no row of it has a label."""
    labelled = verdicts.filter(verdicts["declared_language"].is_valid())
    if not len(labelled):
        return None
    recordings = ledger.rows
    owners = pc.index_in(labelled["recording_id"], recordings["recording_id"])
    firsts = pc.list_slice(labelled["candidates"], 0, 1, return_fixed_size_list=True)
    answers = pc.struct_field(pc.list_element(firsts, 0), "language")
    dialects, labels = Dialects(ledger.parts), recordings["label"].take(owners)
    declared = labelled["declared_language"]
    guesses, truth = dialects.comparable(answers, label=labels, language=declared)
    columns = {
        "recording_id": labelled["recording_id"],
        "duration": recordings["duration"].take(owners),
        "declared": pc.coalesce(map_distinct(dialects.named, labels), declared),
        "answer": answers,
        "truth": truth,
        "guess": guesses,
        "confidence": labelled["confidence"],
        "is_identified": pc.equal(labelled["outcome"], "identified"),
    }
    choices = {key(label) for label in dialects.known for key in (dialects.key, spoken_key)}
    return score_languages(pa.table(columns).to_pandas(), choices)


def is_trained(ledger: Ledger) -> bool:
    return any("card" in part.identity["model"] for part in ledger.parts)
