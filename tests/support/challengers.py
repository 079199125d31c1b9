"""Python challengers for tests. They run in the challenger's process, so it imports little."""

import ctypes
import json
import os
import sys

PREFIX = "tests.support.challengers:"


class LastValue:
    last = 0.0

    def predict_one(self, x):
        return self.last

    def learn_one(self, x, y):
        self.last = y


class Stateless:
    """Predicts the mean of its targets, and cannot be checkpointed."""

    total = count = 0

    def predict_one(self, x):
        return self.total / self.count if self.count else None

    def learn_one(self, x, y):
        self.total, self.count = self.total + y, self.count + 1


class Stateful(Stateless):
    def get_state(self):
        return {"total": self.total, "count": self.count}

    def set_state(self, state):
        self.total, self.count = state["total"], state["count"]


class Unserializable(Stateful):
    def get_state(self):
        return object()


class Unrestorable(Stateful):
    def set_state(self, state):
        self.total = 1e9
        raise KeyError("weights")


class Recorder(LastValue):
    """Appends each call to the file that CHALLENGER_LOG names."""

    def predict_one(self, x):
        self._write_call("predict", x)
        return self.last

    def learn_one(self, x, y):
        self._write_call("learn", x, y)
        self.last = y

    def _write_call(self, *call):
        with open(os.environ["CHALLENGER_LOG"], "a") as file:
            print(json.dumps(call), file=file)


class Echo(LastValue):
    """Returns the result of the function in RESULTS whose index is the input `result`."""

    def predict_one(self, x):
        print("text on standard output")
        return RESULTS[int(x["result"])]()


class InputAsPrediction(LastValue):
    """Predicts its input `x`."""

    def predict_one(self, x):
        return x.get("x")


class Hanging(LastValue):
    def predict_one(self, x):
        hang_in_c()


class Layered(Stateful):
    """One of its four units is dead, and all are while the input `dead` is 1."""

    outputs = ()

    def learn_one(self, x, y):
        super().learn_one(x, y)
        self.outputs = [0.0] + [1.0 - x.get("dead", 0.0)] * 3

    def get_activations(self):
        return [("relu", self.outputs), ("tanh", [0.0, 0.5])]

    def reinitialize_units(self, layer_index, units, means, saturation):
        assert (layer_index, units[0], means[0]) == (0, 0, 0.0) and saturation >= 0.25


def hang_in_c():
    """Block in C code that holds the GIL, where no Python signal handler runs."""
    ctypes.PyDLL(None).sleep(600)


FAILURES = {
    "exception": [lambda: 1 / 0, sys.exit],
    "invalid": [lambda v=v: v for v in (float("nan"), "text", [1, 2], 1e200, 10**400, True)],
    "timeout": [hang_in_c],
    "crash": [lambda: os._exit(7)],
}
RESULTS = [lambda: 1.5, lambda: None, *(f for group in FAILURES.values() for f in group)]


def build_nothing():
    raise RuntimeError("no model today")


def build_river_regressor():
    from river import linear_model, preprocessing

    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def build_river_classifier():
    from river import linear_model, preprocessing

    return preprocessing.StandardScaler() | linear_model.LogisticRegression()
