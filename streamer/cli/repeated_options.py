"""Refuses a single-valued option that is given twice: click would keep the last one silently."""

from collections import Counter

import click


def check_repeated_options(command: click.Command, arguments: list[str]) -> None:
    """Raise click.UsageError if `arguments` repeat an option of `command` or of its subcommand."""
    context = click.Context(command, resilient_parsing=True)
    _, remaining, parameters = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(parameters).items():
        if (
            count > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            hint = " Separate the items with commas." if "," in (option.metavar or "") else ""
            raise click.UsageError(
                f"{option.opts[0]} is given {count} times, but takes one value.{hint}"
            )
    if not (isinstance(command, click.Group) and remaining):
        return
    if subcommand := command.get_command(context, remaining[0]):
        check_repeated_options(subcommand, remaining[1:])
