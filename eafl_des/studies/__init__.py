"""Monte-Carlo studies, and fitting (20) to past trainings."""

DEFAULT_WORKER_TIMEOUT = 60.0  # seconds for which a Dask cluster may have no worker
