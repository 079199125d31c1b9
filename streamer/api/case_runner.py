"""A `Forecaster`'s model, on which a forecast at horizon 0 can be made and undone.

Such a forecast observes the case's inputs, which changes the model. Usually the same case is then
learned, which needs that work anyway. Otherwise the model is restored from a recent copy, and the
cases since that copy are run again.
"""

import math
from typing import Final

from engine import ISSUE, RESOLVE, BriefOutcome, ColumnBinding, Model, SingleCase
from streamer.api.cases import Layout, build_inputs
from streamer.streams.model_group import MAX_LAYOUTS

type Case = tuple[Layout, tuple[float, ...], float, int]
"""The names and values of the inputs, the time and the flags."""

MAX_LOGGED_CASES: Final = 128


class CaseRunner:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._copy: Model | None = None
        self._log: list[tuple[SingleCase, float, Case]] | None = None
        """The cases since `_copy`, each with its target. None if the copy is outdated."""
        self._runners: dict[Layout, SingleCase] = {}
        self._issued: tuple[Case, SingleCase, BriefOutcome] | None = None

    def get_model(self) -> Model:
        """Return the model, without a trace of any case that has not been learned."""
        if self._issued and self._copy and self._log is not None:
            (layout, *_), runner, _ = self._issued
            candidate_count = len(self._model.input_map.candidates)
            self._model.copy_state_from(self._copy)
            for logged_runner, target, (_, row, time, flags) in self._log:
                logged_runner.run(target, row, time, flags)
            if candidate_count == len(self._model.input_map.candidates):
                self._add_runner(layout, runner)
            self._issued, self._log = None, None if self._log else []
        return self._model

    def get_binding(self, layout: Layout) -> ColumnBinding:
        """Return the binding of rows of `layout`, for cases that the caller runs itself."""
        self.get_model()
        runner, self._log = self._runners.get(layout) or self._bind_layout(layout), None
        self._add_runner(layout, runner)
        return runner.binding

    def issue_forecast(self, case: Case) -> BriefOutcome:
        """Return the outcome that holds the forecast of `case` at horizon 0."""
        if self._issued:
            if self._issued[0] == case:
                return self._issued[2]
            self.get_model()
        layout, row, time, flags = case
        runner = self._runners.get(layout)
        if self._log is None or (runner is None and self._log):
            self._copy, self._log = self._copy or Model(self._model.config), []
            self._copy.copy_state_from(self._model)
        runner = runner or self._bind_layout(layout)
        outcome = runner.run(math.nan, row, time, flags | ISSUE)
        self._issued = case, runner, outcome
        return outcome

    def get_probabilities(self, index: int) -> list[float]:
        """Return the class probabilities of the forecast at `index`, which may be just issued."""
        probabilities: list[float] = self._model.arrays["pending_probabilities"][index].tolist()
        return probabilities

    def learn_case(self, case: Case, target: float, is_new_class: bool) -> BriefOutcome:
        """Score and train on `case` with `target`. If `is_new_class`, the model must grow first."""
        layout, row, time, flags = case
        issued, runner = self._issued, self._runners.get(layout)
        if issued and issued[0] == case and not is_new_class:
            self._issued, flags, runner_to_use = None, flags | RESOLVE, issued[1]
        else:
            if issued:
                self.get_model()
            runner_to_use = runner or self._bind_layout(layout)
        if runner is None:
            self._log = None  # A binding may add inputs, which running a case again would not.
            self._add_runner(layout, runner_to_use)
        elif self._log is not None:
            self._log.append((runner, target, case))
            if len(self._log) > MAX_LOGGED_CASES:
                self._log = None
        return runner_to_use.run(target, row, time, flags)

    def _bind_layout(self, layout: Layout) -> SingleCase:
        return SingleCase(ColumnBinding(self._model, 1 + len(layout), 0, build_inputs(layout)))

    def _add_runner(self, layout: Layout, runner: SingleCase) -> None:
        if len(self._runners) >= MAX_LAYOUTS:
            self._runners.clear()
        self._runners[layout] = runner
