"""The live page's view of a finished replay, as one file that needs nothing else."""

from pathlib import Path
from typing import Final

from streamer.core.errors import InputError
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.snapshot import take_snapshot
from streamer.reporting.views import find_page, render_overview, render_page
from streamer.web.document import (
    build_data_url,
    render_application,
    render_json_block,
    render_plotly_script,
)
from streamer.web.report_history import ReportHistory

DETAILED_STREAMS: Final = 500
"""Every stream is listed. This many targets, the most severe, also get a page of about 20 KB."""
_MAX_PAGES: Final = 1000
"""Further horizons get pages up to this total."""
_MAX_EVENTS: Final = 10_000


def write_report(pipeline: Pipeline, path: str | Path) -> None:
    """Write the report of `pipeline` to `path`."""
    overview, history, details = render_overview(take_snapshot(pipeline), None), ReportHistory(), []
    targets = list(dict.fromkeys((row["stream"], row["target"]) for row in overview["streams"]))
    del targets[DETAILED_STREAMS:]
    free_count = _MAX_PAGES - len(targets)
    for group, first in filter(None, (find_page(pipeline, *names, None) for names in targets)):
        others = first.siblings[1 : 1 + free_count] if first else []
        free_count -= len(others)
        for target_model in (first, *others):
            details.append(view := render_page(pipeline, group, target_model, None))
            view["tables"] = history.add_page(pipeline, group.stream, target_model)
            view["horizon_count"] = 1 + len(others)
            view["events"] = view["events"][
                -max(_MAX_EVENTS // len(targets) // (1 + len(others)), 20) :
            ]
    report = {"overview": overview, "details": details, "tables": history.render_tables()}
    data = render_json_block("report", report)
    text = render_application("Streamer report", build_data_url, data + render_plotly_script())
    try:
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from error
