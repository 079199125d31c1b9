"""The entry point. A subcommand is imported only when it is called, so that help starts quickly."""

import importlib
from typing import Any

import click

from streamer.cli.repeated_options import check_repeated_options
from streamer.cli.startup import configure_process
from streamer.core.errors import StreamerError
from streamer.core.suggestions import suggest_names
lazy from engine.jit import COMPILATION_LISTENERS
lazy from streamer.cli.compilation import CompilationLog
lazy from streamer.core.logs import configure_logs

COMMANDS = {
    "demo": "Run the daemon on a built-in feed, with no broker or settings.",
    "probe": "Listen briefly, show what a feed carries, and print a config.",
    "run": "Learn from a live MQTT, ZeroMQ, Kafka or HTTP feed.",
    "replay": "Run the same pipeline over a file.",
    "feed": "Publish a file's rows to MQTT, ZeroMQ or Kafka.",
    "bridge": "Copy an MQTT or ZeroMQ feed to Kafka.",
    "audit": "Find out whether a file holds anything learnable.",
    "state": "Inspect or change what a daemon has saved.",
}


class Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}. {suggest_names(cmd_name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"streamer.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            check_repeated_options(command, arguments)
        return name, command, arguments

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        configure_process()
        try:
            return super().invoke(ctx)
        except StreamerError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)


@click.group(
    cls=Subcommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="prequential-streamer", prog_name="streamer")
def main() -> None:
    """Learn from a live feed, predicting each case before training on it, and report whether
    that beats "the value will not change"."""
    configure_logs()
    COMPILATION_LISTENERS[:] = [CompilationLog()]
