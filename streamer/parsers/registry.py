"""The parser for each value of the option `format`."""

from typing import Final

from streamer.parsers.auto import AutoParser
from streamer.parsers.csv_lines import CsvParser
from streamer.parsers.msgpack import MessagePackParser
from streamer.parsers.parser import Parser
from streamer.parsers.sparkplug import SparkplugParser

PARSERS: Final[dict[str, type[Parser]]] = {
    "auto": AutoParser,
    "msgpack": MessagePackParser,
    "csv": CsvParser,
    "sparkplug": SparkplugParser,
}
