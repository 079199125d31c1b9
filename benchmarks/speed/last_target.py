"""A `--challenger` that does almost nothing, so that the cost measured is that of its calls."""


class LastTarget:
    def __init__(self) -> None:
        self._target = 0.0

    def predict_one(self, _features: dict[str, float]) -> float:
        """Return the last target that it has learned."""
        return self._target

    def learn_one(self, _features: dict[str, float], target: float) -> None:
        """Remember `target`."""
        self._target = target
