"""Every stage by name."""

from slid_batch.config.settings import Settings
from slid_batch.engine.stage import Stage
from slid_batch.engine.store import Catalogue
from slid_batch.stages.mfcc44 import Mfcc44Stage

FEATURE_SETS = {stage.name: stage for stage in (Mfcc44Stage,)}
CATALOGUE: Catalogue = {name: stage.tables for name, stage in FEATURE_SETS.items()}


def feature_stages(settings: Settings) -> list[Stage]:
    return [FEATURE_SETS[name](settings.slicing) for name in settings.extract.features]
