"""Every stage by name, and the stages of each job."""

import pyarrow as pa

from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Stage, Table
from slid_batch.engine.store import Catalogue, Ledger, Store
from slid_batch.stages.diarize import DiarizeStage
from slid_batch.stages.feature_sets import FEATURE_SETS
from slid_batch.stages.identifiers import TrainedIdentifier, find_identifier
from slid_batch.stages.identify import IdentifyStage, SliceIdentifyStage
from slid_batch.stages.quality import QualityStage
from slid_batch.stages.speech import SpeechStage
from slid_batch.stages.turn_languages import TurnLanguagesStage
from slid_batch.stages.turns import TurnsStage
from slid_batch.stages.voice import VoiceStage

_STAGES: tuple[type[Stage], ...] = (
    *FEATURE_SETS.values(),
    SpeechStage,
    IdentifyStage,
    DiarizeStage,
    TurnsStage,
    VoiceStage,
    QualityStage,
)
CATALOGUE: Catalogue = {stage.name: stage.tables for stage in _STAGES}


def read_table(store: Store, table: Table) -> tuple[Ledger, pa.Table]:
    """Return a table, with the ledger of the stage that writes it."""
    [stage] = (name for name, tables in CATALOGUE.items() if table in tables)
    ledger, [rows] = store.read(stage, [table])
    return ledger, rows


def extract_stages(settings: JobSections, _store: Store) -> list[Stage]:
    return [FEATURE_SETS[name](settings) for name in settings.extract.features]


def identify_stages(settings: JobSections, store: Store) -> list[Stage]:
    return [_identify_stage(settings, store, has_speech=False)]


def diarize_stages(settings: JobSections, _store: Store) -> list[Stage]:
    return [TurnsStage(DiarizeStage(settings))]


def run_stages(settings: JobSections, store: Store) -> list[Stage]:
    identify = _identify_stage(settings, store, has_speech=True)
    turns = TurnLanguagesStage(DiarizeStage(settings), identify)
    return [*extract_stages(settings, store), turns, QualityStage(settings)]


def _identify_stage(settings: JobSections, store: Store, *, has_speech: bool) -> IdentifyStage:
    identifier = find_identifier(settings, store.root)
    if not isinstance(identifier, TrainedIdentifier):
        return IdentifyStage(settings, identifier)
    features, stored = identifier.features, store.stages()
    is_shared = FEATURE_SETS[features.name](settings).fingerprint == features.fingerprint
    # Where features are all that OUT holds, a new model decodes nothing.
    has_speech |= "speech" in stored or not (is_shared and features.name in stored)
    return SliceIdentifyStage(
        settings, identifier, shares_features=is_shared, detects_speech=has_speech
    )
