"""The `prosody` feature set as a stage."""

from slid_batch.stages.features import Extractor, FeatureStage, feature_table

_TRACKS = (
    *("pitch", "energy", "zcr"),
    *(f"dwt_{band}" for band in ("d1", "d2", "d3", "d4", "a4")),
    *(f"mfcc_{order:02}" for order in range(1, 14)),
)


class ProsodyStage(FeatureStage):
    name = "prosody"
    version = 1
    columns = (
        *(f"{track}_{moment}" for track in _TRACKS for moment in ("mean", "std", "skew", "kurt")),
        "voiced_share",
    )
    tables = (feature_table(name, columns, with_steps=True),)
    cpu_seconds_per_hour = 0.6
    modules = ("slid_batch.features.prosody",)

    def load_extractor(self) -> Extractor:
        from slid_batch.features.prosody import prosody

        return prosody
