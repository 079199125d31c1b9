"""`streamer audit FILE`"""

import json
import shlex
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from streamer.cli.options import (
    file_options,
    flag_option,
    front_end_options,
    repeatable_option,
    take_file_options,
    value_option,
)
from streamer.cli.outputs import check_outputs
from streamer.cli.progress import track_progress
from streamer.config.loading import load_settings
from streamer.config.settings import Settings
from streamer.core.errors import InputError
from streamer.core.logs import configure_logs
from streamer.files.named_fields import NamedFields
from streamer.files.options import FileOptions
from streamer.files.reader import open_feed
lazy from engine.audit import DEFAULT_MEMBER_COUNT, AuditConfig, TrainingConfig, run_audit
lazy from streamer.audit import card, descriptions, page, runner, saving, terminal
lazy from streamer.audit.live_audit import audit_live_model
lazy from streamer.audit.loading import History, get_audit_horizon, load_history
lazy from streamer.audit.members import parse_members

_AUDIT_FLAGS = ("output", "ensemble", "weights_per_row", "iterations", "batch", "leak_check")
"""The flags that `run` and `replay` do not have."""


@click.command("audit")
@click.argument("file")
@flag_option("--json", "Print the card as JSON.")
@value_option("--report", "OUT.html", "Write the card as one page, with plots.")
@value_option("--save", "MODEL", "Write a model for `run --model` and `replay --model`.")
@repeatable_option("--target", "FIELD", "What to predict. Default: the last column.")
@value_option(
    "--inputs", "A,B", 'The fields that the model may use; "" for none. Default: the others.'
)
@value_option("--horizon", "H", "Predict from H rows earlier, with the target's lags. Default: 0.")
@value_option("--time", "FIELD", "The row's own time. Default: a field named like a time.")
@value_option("--timezone", "ZONE", "The zone of times that name none. Default: UTC.")
@value_option("--key", "FIELD", "Split the file into a stream for each value of this field.")
@value_option("--stream", "NAME", "The stream to audit, where the file holds several.")
@repeatable_option("--missing", "VALUE", 'A sentinel that means "no reading".')
@repeatable_option("--counter", "FIELD", "A running total, whose increments are the cases.")
@value_option("--every", "SPAN", "One case for each span of time, such as 30s or 5m.")
@value_option("--task", "regression|classification", "Required for numbered classes except 0/1.")
@value_option("--columns", "A,B", "Names for a table without a header.")
@click.option(
    "--model", type=click.Choice(["auto", "classic"]), help="How to train. Default: auto."
)
@click.option("--linear", "output", flag_value="linear", help="Force a linear output.")
@click.option("--sigmoid", "output", flag_value="sigmoid", help="Force a sigmoid output.")
@flag_option("--shared-scale", "Scale all inputs by one pair of bounds.")
@value_option("--shape", "16,8", "Audit these hidden widths, in place of the search.")
@front_end_options
@click.option(
    "--weights-per-row",
    type=click.FloatRange(0, 1000, min_open=True),
    default=3.0,
    metavar="N",
    help="The capacity budget for each training row. Default: 3.",
)
@click.option(
    "--iterations",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="Maximum epochs. Default: derived from the row count.",
)
@click.option("--batch", type=click.IntRange(1, 4096), metavar="N", help="Batch size.")
@value_option("--lr", "RATE", "Learning rate, for a batch of one.")
@value_option("--momentum", "M", "Momentum.")
@value_option("--weight-decay", "DECAY", "Weight decay.")
@value_option("--ensemble", "N|6-5-1,MODEL", "A count, or members' shapes and files. Default: 5.")
@click.option("--leak-check/--no-leak-check", default=True, help="Default: on.")
@value_option("--seed", "N", "All randomness. Default: 0.")
@file_options
def command(
    file: str, report: str | None, save: str | None, stream: str | None, **flags: Any
) -> None:
    """Find out whether FILE holds anything learnable, and print a model card.

    FILE is anything that `replay` reads. Give - for standard input.
    """
    read_options = take_file_options(flags)
    audit_flags = {name: flags.pop(name) for name in _AUDIT_FLAGS}
    settings = load_settings(None, flags, environ={})
    configure_logs(summarised=("rejected",))
    check_outputs(file, report, save)
    if report and save and Path(report).resolve() == Path(save).resolve():
        raise InputError("--report and --save name the same file.")
    history = _read_history(
        file, read_options.apply_stream_options(settings.defaults), settings, stream
    )

    config = _build_audit_config(history, **audit_flags)
    if save:
        saving.check_savable(history)
    with runner.open_parallel_runner() as run_jobs:
        result = run_audit(history.table, config, run_jobs)
        live = audit_live_model(history, result, run_jobs)
    model_card = descriptions.add_descriptions(card.build_card(history, config, result, live))
    if report:
        _write_file(report, page.render_card_page(model_card).encode())
    if save:
        _write_file(save, saving.build_saved_model(history, config, result, live.run).dump())
    if settings.json:
        click.echo(json.dumps(model_card, indent=2))
    else:
        terminal.print_card(model_card)
        if save:
            click.echo(f"\nStart from the model: streamer run SOURCE --model {shlex.quote(save)}")


def _read_history(
    file: str, read_options: FileOptions, settings: Settings, stream: str | None
) -> History:
    with open_feed(file, read_options) as feed, closing(track_progress(feed)) as chunks:
        return load_history(
            feed.name, NamedFields(settings).check_chunks(chunks, feed), settings, stream
        )


def _build_audit_config(
    history: History,
    output: str | None,
    ensemble: str | None,
    batch: int | None,
    **config_flags: Any,
) -> AuditConfig:
    if not config_flags["weights_per_row"] > 0:
        raise InputError("--weights-per-row must be a number.")
    options = history.options
    training_config = TrainingConfig(
        model="classic" if options.model == "classic" else "auto",
        sigmoid_output=output == "sigmoid" if output else history.is_binary,
        shared_scale=options.shared_scale,
        lr=options.lr,
        momentum=options.momentum,
        weight_decay=options.weight_decay,
        batch=batch,
    )
    return AuditConfig(
        training_config=training_config,
        horizon=get_audit_horizon(options),
        seed=options.seed,
        hidden=options.shape,
        members=parse_members(ensemble or str(DEFAULT_MEMBER_COUNT)),
        **config_flags,
    )


def _write_file(path: str, data: bytes) -> None:
    try:
        Path(path).write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
