"""`slid fetch`: download the models ahead of a run."""

from slid_batch.config.settings import Config, load_settings
from slid_batch.engine.stage import with_needs
from slid_batch.engine.store import Store
from slid_batch.stages.catalogue import run_stages
from slid_batch.storage import Location, PathOrUrl


def fetch(*, model: PathOrUrl | None = None, config: Config | None = None) -> list[str]:
    """Fetch every model that `run` would use with these settings, and return their folders."""
    settings = load_settings(config, {"identify": {"model": model}})
    stages = with_needs(run_stages(settings, Store(Location.parse("."))))
    sources = dict.fromkeys(source for stage in stages for source in stage.models)
    return [str(source.fetch()[0].parent) for source in sources]
