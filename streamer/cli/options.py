"""Options that several commands share.

Values stay as the user typed them, and absent ones stay None: `load_settings` converts and
checks them, by the same rules as variables and the config file.
"""

from collections.abc import Callable
from typing import Any

import click

from streamer.files.options import FileOptions

Decorator = Callable[[Any], Any]


def combine_options[Function: Callable[..., Any]](
    *options: Decorator,
) -> Callable[[Function], Function]:
    """Return one decorator that adds `options`, in this order."""

    def add_options(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return add_options


def value_option(name: str, metavar: str, help: str) -> Decorator:
    """Declare the option `name`, with one value that `metavar` and `help` describe."""
    return click.option(name, metavar=metavar, help=help)


def repeatable_option(name: str, metavar: str, help: str) -> Decorator:
    """Declare the option `name`, which may be repeated. `metavar` and `help` describe it."""
    return click.option(name, metavar=metavar, help=f"{help} Repeatable.", multiple=True)


def flag_option(name: str, help: str) -> Decorator:
    """Declare the flag `name`, which is None if absent. `help` describes it."""
    return click.option(name, is_flag=True, default=None, help=help)


config_option = value_option(
    "--config", "FILE", "A TOML file of settings. Flags and STREAMER_* override it."
)

login_options = combine_options(
    value_option("--username", "NAME", "The MQTT user."),
    value_option("--password-file", "FILE", "Its password. Or set STREAMER_PASSWORD."),
    value_option("--ca-file", "FILE", "Authorities to trust for TLS. Default: the system's."),
    value_option("--cert-file", "FILE", "A TLS client certificate."),
    value_option("--key-file", "FILE", "Its private key."),
    value_option("--curve-server-file", "FILE", "The public key of a ZeroMQ CURVE server."),
    value_option("--curve-secret-file", "FILE", "Our own CURVE key pair."),
    value_option(
        "--curve-clients-dir", "DIR", "As CURVE server, admit only the keys in this directory."
    ),
)

front_end_options = combine_options(
    value_option("--front-end", "conv|lstm|hybrid", "A sequence layer before the dense ones."),
    value_option("--front-end-rows", "N", "The training cases for which its sizes are derived."),
)

stream_options = combine_options(
    config_option,
    repeatable_option(
        "--target", "FIELD", "What to predict. Default: every numeric or on/off field."
    ),
    value_option("--inputs", "A,B", 'The other fields that the model may use; "" for none.'),
    repeatable_option("--horizon", "H", "How far ahead: 6 cases, 1..24, or 15m,1h. Default: 1."),
    repeatable_option("--join", "FILTER", "The fields of the matching streams are inputs too."),
    value_option(
        "--join-max-age", "SPAN", "An older joined value is absent. Default: 10 of its intervals."
    ),
    value_option(
        "--future-inputs", "A,B", "Inputs whose values are known ahead, as in a schedule."
    ),
    value_option("--time", "FIELD", "The case's own time. Default: a field named like a time."),
    value_option("--timezone", "ZONE", "The zone of times that name none. Default: UTC."),
    value_option("--key", "FIELD", "Split a topic into a stream for each value of this field."),
    repeatable_option("--missing", "VALUE", 'A sentinel that means "no reading".'),
    repeatable_option("--counter", "FIELD", "A running total, whose increments are the cases."),
    value_option("--every", "SPAN", "One case for each span of time, such as 30s or 5m."),
    value_option("--task", "regression|classification", "Numbered classes need it."),
    repeatable_option(
        "--prediction", "FIELD", "Your model's prediction. Any after the first are challengers."
    ),
    value_option("--id", "FIELD", "Join that prediction to a target that arrives later."),
    repeatable_option(
        "--challenger", "MODULE:FACTORY", "A Python model with predict_one and learn_one."
    ),
    repeatable_option("--slice", "FIELD", "Also score the cases of each value of this field."),
    value_option("--format", "auto|msgpack|csv|sparkplug", "For payloads that are not detected."),
    value_option("--columns", "A,B", "Names for CSV payloads, or for a table without a header."),
    value_option("--model", "auto|classic|FILE", "FILE is a model saved by audit. Default: auto."),
    value_option("--shape", "16,8", "Widths of the hidden layers."),
    front_end_options,
    value_option("--lr", "RATE", "Learning rate."),
    value_option("--momentum", "M", "Momentum."),
    value_option("--weight-decay", "DECAY", "Weight decay."),
    flag_option("--shared-scale", "Scale all inputs by one pair of bounds."),
    flag_option("--control", "Also train a negative control, which should learn nothing."),
    flag_option("--importance", "Measure how much each input matters."),
    value_option("--ensemble", "N", "Train N networks and report their spread."),
    value_option("--seed", "N", "All randomness. Default: 0."),
    value_option("--predictions", "OUT.csv", "Write every case to this file."),
    value_option("--events", "OUT.jsonl", "Write every event to this file, as JSON Lines."),
)
"""The options of `run` and `replay`. They arrive as `config` and as keyword flags."""


def _parse_delimiter(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | None:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab or space.")
    return text


def _check_encoding(
    _context: click.Context, _option: click.Parameter, name: str | None
) -> str | None:
    try:
        "text".encode(name or "utf-8")
    except LookupError:
        raise click.BadParameter(f"there is no text encoding called {name!r}.") from None
    return name


file_options = combine_options(
    click.option(
        "--delimiter", metavar="CHAR", callback=_parse_delimiter, help="What separates cells."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--dates",
        type=click.Choice(["dmy", "mdy", "ymd", "serial"]),
        help="The order in dates such as 01/02/24, or serial for spreadsheet days.",
    ),
    click.option("--header-line", type=click.IntRange(1), metavar="N", help="The header's line."),
    click.option(
        "--encoding", metavar="NAME", callback=_check_encoding, help="If it is not Unicode."
    ),
)
"""The parts of a format that cannot always be inferred. `take_file_options` collects them."""


def take_file_options(flags: dict[str, Any]) -> FileOptions:
    """Remove the values of `file_options` from `flags`, and return them."""
    names = ("delimiter", "decimal", "dates", "header_line", "encoding")
    return FileOptions(**{name: flags.pop(name) for name in names})
