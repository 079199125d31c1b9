"""Run each as `python -m benchmarks.NAME`."""

import streamer  # noqa: F401  (chooses the compile cache before the engine is imported)
