"""The `mfcc44` feature set as a stage."""

from slid_batch.stages.features import Extractor, FeatureStage, feature_table


class Mfcc44Stage(FeatureStage):
    name = "mfcc44"
    version = 1
    columns = (
        *(f"mfcc_{moment}_{order:02}" for moment in ("mean", "var") for order in range(1, 21)),
        *("centroid_mean", "centroid_var", "zcr_mean", "zcr_var"),
    )
    tables = (feature_table(name, columns),)
    cpu_seconds_per_hour = 0.3
    modules = ("slid_batch.features.mfcc44",)

    def load_extractor(self) -> Extractor:
        from slid_batch.features.mfcc44 import mfcc44

        return mfcc44
