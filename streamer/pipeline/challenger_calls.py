"""The cases that need Python: those of a `--challenger`, and those that wait for a late label.

A Python challenger is called when the built-in model is: it predicts when a forecast is issued,
and learns when that forecast's target has been scored.
"""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from engine import ISSUE, RESOLVE
from engine.comparison import SATURATION_THRESHOLD, SATURATION_WINDOW
from engine.jit import Floats, Records
from engine.limits import SATURATED_LAYER_FRACTION
from streamer.challengers.process import SKIPPED, ChallengerProcess
from streamer.challengers.protocol import Call, Configuration, Label, LayerReport, Method, Reply
from streamer.config.settings import Settings
from streamer.core.timestamps import parse_duration
from streamer.pipeline.events import get_finite
from streamer.streams.comparison.column_map import ColumnMap
from streamer.streams.comparison.python_challenger import PythonChallenger, compute_saturation
from streamer.streams.comparison.scoreboard import PendingCase, Scoreboard

type Replies = list[tuple[Reply | None, Reply]]


class Finding(NamedTuple):
    """What becomes an event, at the compared case `case_index`."""

    case_index: int
    kind: str
    field: str
    detail: dict[str, Any]


class _Step(NamedTuple):
    """One outcome. Each key is a forecast index of the engine's, or -1."""

    case_index: int
    column_map: ColumnMap
    row: list[float]
    board: Scoreboard
    actual: float
    scored_key: int
    issued_key: int
    flags: int
    joined_key: int


class _Request(NamedTuple):
    step: _Step
    challenger: PythonChallenger
    call: Call
    pending: PendingCase | None
    """None while the horizon has not passed once, when there are no features to learn from."""


class ChallengerPool:
    """The processes of the Python challengers. One that was not started is never called."""

    def __init__(self, settings: Settings | None = None) -> None:
        """Load the challengers that `settings` permit, or none. Raises InputError."""
        self._processes: dict[str, ChallengerProcess] = {}
        self._map: Any = map
        settings = settings or Settings()
        timeout = parse_duration(settings.limits.challenger_timeout)
        with ExitStack() as stack:
            for name in settings.list_challengers():
                options = Configuration(name, timeout, SATURATION_WINDOW, SATURATION_THRESHOLD)
                self._processes[name] = stack.enter_context(closing(ChallengerProcess(options)))
            if len(self._processes) > 1:
                self._map = stack.enter_context(ThreadPoolExecutor(len(self._processes))).map
            self._resources = stack.pop_all()

    def close(self) -> None:
        """End the processes."""
        self._resources.close()
        self._processes, self._map = {}, map

    def make_calls(self, requests: dict[str, list[_Request]]) -> Iterable[Replies]:
        """Return the replies to the `requests` of each challenger. They run side by side."""
        replies: Iterable[Replies] = self._map(self._call_process, requests, requests.values())
        return replies

    def _call_process(self, name: str, requests: list[_Request]) -> Replies:
        if (process := self._processes.get(name)) is None:
            return [(None, SKIPPED)] * len(requests)
        return process.make_calls([(r.challenger.model, r.call) for r in requests])


class ChallengerCalls:
    """The calls of one batch."""

    def __init__(
        self, outcomes: Records, cases: Records, compared: Records, values: Floats
    ) -> None:
        """`outcomes`, their `cases`, their `compared` records and `values` share one index."""
        self._outcomes, self._cases = outcomes, cases
        self._compared, self._values = compared, values
        self._requests: dict[str, list[_Request]] = {}
        self._findings: list[Finding] = []

    def run_cases(
        self, indices: Sequence[int], maps: Sequence[ColumnMap], pool: ChallengerPool
    ) -> list[Finding]:
        """Call `pool` for the cases at `indices`, and complete their values. `maps` locate them."""
        names = ["actual", "forecast_index", "next_forecast_index"]
        horizon_indices = self._outcomes["horizon_index"].tolist()
        outcomes, rows = self._outcomes[names].tolist(), self._values.tolist()
        cases = self._cases[["flags", "forecast_index"]].tolist()
        steps = [
            _Step(i, maps[i], rows[i], maps[i].boards[horizon_indices[i]], *outcomes[i], *cases[i])
            for i in indices
        ]
        resolved = list(map(self._plan_step, steps))
        all_replies = pool.make_calls(self._requests)
        for requests, replies in zip(self._requests.values(), all_replies, strict=True):
            for request, (creation, reply) in zip(requests, replies, strict=True):
                if creation is not None:
                    self._apply_creation(request, creation)
                if reply is not SKIPPED:
                    self._apply_reply(request, reply)
        for step, pending in zip(steps, resolved, strict=True):
            if pending is not None:
                row = list(map(pending.values.get, step.column_map.names, step.row, strict=False))
                self._values[step.case_index, : len(row)] = row
        return sorted(self._findings, key=lambda finding: (finding.case_index, finding.field))

    def _plan_step(self, step: _Step) -> PendingCase | None:
        """Request the calls of `step`. Return what was kept for the forecast that it scores."""
        board = step.board
        if step.flags & ISSUE:
            pending = board.pending[step.joined_key] = self._request_predictions(step)
            values = zip(step.column_map.names, step.row, strict=False)
            pending.values = {name: value for name, value in values if not math.isnan(value)}
            return None
        if step.flags & RESOLVE:
            if scored := board.pending.pop(step.joined_key, None):
                self._request_learning(step, scored)
            else:  # It was issued before these options were set.
                self._compared["prediction"][step.case_index] = math.nan
            return scored
        if board.horizon == 0:
            self._request_learning(step, scored := self._request_predictions(step))
            return scored
        if scored := board.pending.pop(step.scored_key, None):
            board.is_warm = True
            self._request_learning(step, scored)
        elif not board.is_warm:  # No-change has seen this target, so the challengers see it too.
            self._add_calls(step, "predict", None)
            self._request_learning(step, None)
        if step.issued_key >= 0:
            board.pending[step.issued_key] = self._request_predictions(step)
        return scored

    def _request_predictions(self, step: _Step) -> PendingCase:
        features = step.column_map.build_features(step.row, step.board.horizon)
        pending = PendingCase(features, {})
        self._add_calls(step, "predict_class" if step.column_map.labels else "predict", pending)
        return pending

    def _request_learning(self, step: _Step, pending: PendingCase | None) -> None:
        self._add_calls(step, "learn", pending, step.column_map.decode_target(step.actual))

    def _add_calls(
        self, step: _Step, method: Method, pending: PendingCase | None, target: Label | None = None
    ) -> None:
        for challenger in step.board.python_challengers:
            call = Call(method, challenger.model.id, pending.features if pending else {}, target)
            request = _Request(step, challenger, call, pending)
            self._requests.setdefault(challenger.name, []).append(request)

    def _apply_creation(self, request: _Request, reply: Reply) -> None:
        if reply.failure:
            reply.message = f"its state cannot be restored: {reply.message}"
            self._report_failure(request, reply)
        if request.challenger.status.has_learned and not reply.is_restored:
            request.challenger.record_fresh_start(self._find_case_number(request.step))

    def _find_case_number(self, step: _Step) -> int:
        """Return the number of the case of `step`, or of the next one if it only issues."""
        later, model = self._outcomes[step.case_index :], step.board.target_model.model
        numbers = later["case"][later["model"] == model.address]
        return int(next(iter(numbers[numbers >= 0]), model.case_count))

    def _apply_reply(self, request: _Request, reply: Reply) -> None:
        step, challenger, call, pending = request
        if reply.failure:
            # Many models cannot take a case that has no features.
            if pending is not None or reply.failure in ("timeout", "crash"):
                self._report_failure(request, reply)
        elif call.method == "learn":
            challenger.status.has_learned = True
            if reply.layers is not None:
                self._apply_layers(request, reply.layers)
        elif pending is not None:
            try:
                values = step.column_map.encode_prediction(reply)
            except ValueError as error:
                self._report_failure(request, Reply(failure="invalid", message=str(error)))
            else:
                names = step.column_map.prediction_names[challenger.name]
                pending.values.update(zip(names, values, strict=False))

    def _report_failure(self, request: _Request, reply: Reply) -> None:
        challenger = request.challenger
        if challenger.record_failure(reply):
            count = challenger.status.failure_counts[reply.failure or ""]
            detail = {"reason": reply.failure, "message": reply.message, "count": count}
            self._add_finding(request, "challenger_failure", detail)

    def _apply_layers(self, request: _Request, layers: list[LayerReport]) -> None:
        challenger = request.challenger
        time = get_finite(self._outcomes["time"][request.step.case_index])
        if not challenger.record_layers(layers, time):
            return
        if challenger.status.saturated_windows:
            fractions = list(map(compute_saturation, layers))
            detail = {
                "layer": 1 + fractions.index(max(fractions)),
                "threshold": SATURATED_LAYER_FRACTION,
                "observed": round(max(fractions), 6),
                "model": challenger.name,
            }
            self._add_finding(request, "saturation", detail)
        else:
            self._add_finding(request, "recovered", {"kind": "saturation", "new_normal": False})

    def _add_finding(self, request: _Request, kind: str, detail: dict[str, Any]) -> None:
        finding = Finding(request.step.case_index, kind, request.challenger.name, detail)
        self._findings.append(finding)
