"""From ordered rows through the engine to the outputs."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from engine import ColumnBinding, FaultChange, RowBatch, get_owners
from engine.jit import Records
from streamer.core.records import Names
from streamer.history.recorder import HistoryRecorder
from streamer.pipeline.challenger_calls import ChallengerPool
from streamer.pipeline.comparisons import compare_cases
from streamer.pipeline.events import Event, build_events, log_event
from streamer.pipeline.faults import FaultReport, build_fault_events, track_model_event
from streamer.pipeline.history import record_events
from streamer.pipeline.results import Output, ResultBatch
from streamer.streams import dispatch, row_monitoring
from streamer.streams.model_group import MAX_LAYOUTS, ModelGroup, get_model_group
from streamer.streams.row_buffer import RowBuffer
from streamer.streams.stream import Stream
from streamer.streams.windows import advance_windows

MAX_EVENTS: Final = 1000
MAX_DRIFT_CASES: Final = 1000


class Executor:
    """Rows wait in `rows`, then as cases in the engine's batch, until `run_engine`."""

    def __init__(self, challengers: ChallengerPool | None = None) -> None:
        """Without `challengers`, no Python challenger is called."""
        self.challengers = challengers or ChallengerPool()
        self.rows = RowBuffer()
        self.outputs: list[Output] = []
        self.history: HistoryRecorder | None = None
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.event_counts: Counter[str] = Counter()
        self._cases = RowBatch()
        self._scores = np.zeros(0)
        """The anomaly score of each waiting case."""
        self._row_numbers = np.zeros(0, np.int64)
        """The number of its row within its stream, or -1 under `--id`."""
        self._fault_reports: list[FaultReport] = []
        self._comparison_events: dict[int, list[Event]] = {}
        """Those of challengers and slices in the current batch, by the index of their outcome."""
        self._issued_ids: list[str] = []
        self._total_rows = self._total_outcomes = 0

    def flush_rows(self) -> None:
        """Turn the waiting rows into cases. Call it before their streams' schemas change."""
        if self.rows:
            if self.history:
                self.history.add_rows(self.rows)
            self._total_rows += len(self.rows)
            self._dispatch_rows()
        self.rows.clear_rows()

    def _monitor_rows(self) -> dict[int, list[FaultChange]]:
        """Return the faults that began or ended, by the index of their row."""
        # By stream, so that its monitors are fetched into the CPU's cache once.
        order, position = self.rows.sort_rows(), 0
        changes: dict[int, list[FaultChange]] = {}
        while True:
            request, position = row_monitoring.monitor_rows(self.rows.address, order, position)
            if request == row_monitoring.DONE:
                return changes
            group, columns, values = self.get_row(index := int(order[position]))
            if request == row_monitoring.ASSIGN_MONITORS:
                present = (n for n, value in zip(columns, values, strict=True) if value == value)
                group.stream.monitors.assign_monitors(present)
            else:
                changes[index] = group.stream.monitors.collect_changes()
                position += 1

    def _dispatch_rows(self) -> None:
        changes, index, inspected_index = self._monitor_rows(), 0, -1
        while True:
            buffers = self.rows.address, self._cases.address, self._scores, self._row_numbers
            request, index, position = dispatch.dispatch_rows(*buffers, index, inspected_index)
            if request == dispatch.DONE:
                return
            group, columns, values = self.get_row(index)
            if request == dispatch.REPORT_FAULTS:
                time = float(self.rows.arrays["rows"][index]["time"])
                self.report_faults(group.stream, changes[index], time, position)
                index += 1
            elif request == dispatch.BIND_MODELS:
                if group.layout_count >= MAX_LAYOUTS:
                    self._run_cases()
                    group.clear_bindings()
                group.bind_row(int(self.rows.arrays["rows"][index]["layout"]), columns, values)
            elif request == dispatch.INSPECT_ROW:
                group.inspect_row(columns, values)
                inspected_index = index
            else:
                if self._cases.is_full:
                    self._run_cases()
                self._cases.reserve(len(columns), len(columns))
                self._reserve_scores(len(columns))

    def _reserve_scores(self, count: int) -> None:
        if (length := len(self._cases) + count) > len(self._scores):
            self._scores = np.resize(self._scores, 2 * length)
            self._row_numbers = np.resize(self._row_numbers, 2 * length)

    def report_faults(
        self, stream: Stream, changes: list[FaultChange], time: float, position: int | None = None
    ) -> None:
        """Keep the `changes` of `stream` at `time`, which concern the cases from `position` on."""
        if changes:
            end = len(self._cases)
            positions = range(end if position is None else position, end)
            row_number = max(int(stream.state.record["row_count"]) - 1, 0)
            self._fault_reports.append(FaultReport(stream, time, positions, changes, row_number))

    def get_row(self, index: int) -> tuple[ModelGroup, Names, list[float]]:
        """Return the group, the column names and the values of the waiting row at `index`."""
        row, field_indices, values = self.rows.get_row(index)
        group = get_model_group(row["stream"])
        columns = tuple(map(group.stream.state.field_names.__getitem__, field_indices))
        return group, columns, values.tolist()

    def add_case(
        self,
        binding: ColumnBinding,
        row: Sequence[float],
        time: float,
        flags: int,
        forecast_index: int,
        issued_id: str | None = None,
        anomaly_score: float = math.nan,
    ) -> int:
        """Append one half of a case under `--id`, after all waiting rows. Return its position."""
        self.flush_rows()
        self._reserve_scores(1)
        self._scores[position := len(self._cases)] = anomaly_score
        self._row_numbers[position] = -1
        self._cases.add(binding, row, time, flags, forecast_index, binding.model.address)
        if issued_id is not None:
            self._issued_ids.append(issued_id)
        return position

    def advance_windows(self, stream: Stream, now: float = math.nan) -> None:
        """Close the windows of `stream` that end before `now`, or by default its last window."""
        while not advance_windows(self.rows.address, stream.state.address, now):
            self.flush_rows()

    def run_engine(self) -> None:
        """Process all waiting rows and cases, and write the results to the outputs."""
        self.flush_rows()
        self._run_cases()

    @property
    def waiting_count(self) -> float:
        """About how many outcomes the waiting rows and cases will have."""
        outcomes_per_row = max(self._total_outcomes / max(self._total_rows, 1), 1)
        return len(self.rows) * outcomes_per_row + self._cases.outcome_count

    def reserve_batch(self, size: int) -> None:
        """Let `size` rows and their cases wait before they have to be processed."""
        self._cases.max_outcomes = max(2 * size, self._cases.max_outcomes)
        self.rows.reserve_rows(size)

    def run_engine_in_steps(self, step_count: int) -> Iterator[None]:
        """Like `run_engine`, but yield between `step_count` parts. Add nothing until it ends."""
        self.flush_rows()
        for step in range(1, step_count):
            self._cases.run_until(len(self._cases) * step // step_count)
            yield
        self._run_cases()

    def _run_cases(self) -> None:
        if not (self._cases or self._fault_reports):
            return
        outcomes, issued_ids, self._issued_ids = self._cases.run(), self._issued_ids, []
        self._total_outcomes += len(outcomes)
        compared = compare_cases(outcomes, self._cases.cases, self.challengers)
        self._comparison_events = compared.events if compared else {}
        scores, events = self._scores[outcomes["position"]], self._report_events(outcomes)
        scores[outcomes["is_between_rows"]] = math.nan
        self._fault_reports.clear()
        if self.history:
            self.history.add_outcomes(outcomes, scores, self._row_numbers)
        results = ResultBatch(outcomes, scores, issued_ids, events, compared)
        for output in self.outputs:
            output.write_results(results)

    def close_outputs(self) -> None:
        """Close the outputs. The challengers keep running, since a checkpoint may follow."""
        for output in self.outputs:
            output.close()

    def _report_events(self, outcomes: Records) -> list[Event]:
        """Return the events in the order of their records, so that batch cuts change nothing."""
        reports, events, compared = deque(self._fault_reports), [], self._comparison_events
        for index in sorted(
            {*np.flatnonzero(outcomes["events"]).tolist(), *compared, len(outcomes)}
        ):
            position = outcomes["position"][index] if index < len(outcomes) else math.inf
            while reports and reports[0].case_positions.start <= position:
                events += (faults := build_fault_events(report := reports.popleft(), outcomes))
                record_events(self.history, report.stream, faults, report.row_number)
            if index < len(outcomes):
                events += self._build_model_events(
                    outcomes[index : index + 1], compared.get(index, [])
                )
        for event in events:
            log_event(event)
        self.event_counts.update(event.kind for event in events)
        self.events.extend(events)
        return events

    def _build_model_events(self, outcomes: Records, compared: list[Event]) -> list[Event]:
        (target_model,) = get_owners(outcomes)
        # A later case of the batch may have swapped an input.
        inputs = self._cases.get_input_names(target_model.model, int(outcomes[0]["case"]))
        events = list(build_events(target_model, outcomes[0], inputs))
        for event in events:
            track_model_event(target_model.stream, event)
            if event.kind == "drift" and event.case is not None:
                target_model.drift_at = [*target_model.drift_at, event.case][-MAX_DRIFT_CASES:]
        events += compared
        row_number = int(self._row_numbers[outcomes[0]["position"]])
        record_events(self.history, target_model.stream, events, row_number)
        return events
