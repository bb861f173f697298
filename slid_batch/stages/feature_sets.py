"""Every feature set by name."""

from slid_batch.stages.encoder import EncoderStage
from slid_batch.stages.features import FeatureStage
from slid_batch.stages.mfcc44 import Mfcc44Stage
from slid_batch.stages.prosody import ProsodyStage

FEATURE_SETS: dict[str, type[FeatureStage]] = {
    "mfcc44": Mfcc44Stage,
    "prosody": ProsodyStage,
    "encoder": EncoderStage,
}
