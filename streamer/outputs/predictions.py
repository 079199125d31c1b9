"""The `--predictions` file: one CSV row for each case and horizon."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec

from streamer.core.timestamps import format_time
from streamer.outputs.appended_file import AppendedFile
from streamer.outputs.comparison_columns import list_comparison_cells
from streamer.pipeline.results import SCORE_DIGITS, ResultBatch

_FORMAT_1_HEADER = b"stream,target,case,time,actual,prediction,baseline,lower,upper,probability\n"
HEADER = _FORMAT_1_HEADER[:-1] + b",horizon,anomaly_score\n"
_FORMULA = re.compile(r"\s*[=@+-]|[\t\r]")
_NUMBER = re.compile(r"-[\d.]+(e[-+]\d+)?")
_NUMERIC_COLUMNS = ("actual", "prediction", "baseline", "lower", "upper", "probability")


class PredictionsFile(AppendedFile):
    def __init__(
        self, path: str, append: bool, saved_position: int | None, headings: Sequence[str] = ()
    ) -> None:
        """`headings` are those of the columns for challengers and slices."""
        header = HEADER[:-1] + f"{',' * bool(headings)}{_format_cells(*headings)}\n".encode()
        super().__init__("predictions", path, header, append, saved_position)
        self._is_format_1 = self.header.startswith(_FORMAT_1_HEADER)
        """A file that is continued keeps its columns."""
        self._headings = headings
        if self.header != header:
            first_line = self.read_first_line().decode(errors="replace")
            is_ours = first_line.startswith(HEADER[:-1].decode())
            self._headings = next(csv.reader([first_line]))[HEADER.count(b",") + 1 :] * is_ours

    def write_results(self, results: ResultBatch) -> None:
        self.write_lines("".join(self._format_lines(results)).encode(errors="replace"))

    def _format_lines(self, results: ResultBatch) -> Iterator[str]:
        outcomes, models = results.outcomes, results.target_models
        columns = [outcomes[name].tolist() for name in _NUMERIC_COLUMNS]
        if not self._is_format_1:
            columns.append([model.horizon for model in models])
            columns.append(results.anomaly_scores.round(SCORE_DIGITS).tolist())
        rows = list(zip(*columns, strict=True))
        # The shortest digits that read back exactly, as from `repr`, but ten times as fast.
        text = msgspec.json.encode(rows).decode().replace("null", "")
        numbers = text.replace('"', "")[2:-2].split("],[")
        cases, times = outcomes["case"].tolist(), map(format_time, outcomes["time"].tolist())
        if self._headings:
            extras = list_comparison_cells(self._headings, results.compared, len(outcomes))
            numbers = list(map(_append_cells, numbers, extras, strict=False))
        for model, case, time, row, cells in zip(models, cases, times, rows, numbers, strict=False):
            if case < 0:
                continue
            if (labels := model.labels) is not None:
                named = (_format_cells(labels[int(c)]) if c == c else "" for c in row[:3])
                cells = f"{','.join(named)},,,{cells.split(',', 5)[5]}"
            yield f"{_format_cells(model.stream.name, model.target)},{case},{time or ''},{cells}\n"


def _append_cells(line: str, cells: Sequence[float | str]) -> str:
    texts = (
        cell and _format_cells(cell) if isinstance(cell, str) else repr(cell) for cell in cells
    )
    return ",".join((line, *texts))


@lru_cache(maxsize=1 << 14)
def _format_cells(*texts: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(escape_formula, texts))
    return line.getvalue()[:-1]


def escape_formula(text: str) -> str:
    """Return `text`, with an apostrophe before it if a spreadsheet would run it as a formula."""
    text = text.replace("\r", "\n")  # The writer quotes only its own line ending.
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
