"""Infer the parts of a FileFormat that depend on a table's cells."""

from dataclasses import replace

from streamer.files.chunks import Block
from streamer.files.format import FileFormat
from streamer.files.inference.numbers import infer_number_formats
from streamer.files.inference.times import infer_date_order, infer_time_format
from streamer.files.options import FileOptions
from streamer.files.spool import Lookahead
from streamer.files.times import AmbiguousDateError, convert_times


def infer_table_format(file_format: FileFormat, first: Block, options: FileOptions) -> FileFormat:
    """Return `file_format` with the time format of the `first` block, and with `options`."""
    marks = dict.fromkeys(first.columns, options.decimal) if options.decimal else {}
    time = infer_time_format(first, options)
    return replace(file_format, time=time, decimal_marks=frozendict(marks))


def complete_format(file_format: FileFormat, block: Block, lookahead: Lookahead) -> FileFormat:
    """Return `file_format` with all that `block` requires, reading `lookahead` if necessary."""
    time = file_format.time
    if time.date_column and not time.date_order:
        try:
            convert_times(block, time)
        except AmbiguousDateError as error:
            order = infer_date_order(time.date_column, error, lookahead.peek_blocks(block))
            file_format = replace(file_format, time=replace(time, date_order=order))
    if file_format.layout:
        return infer_number_formats(file_format, file_format.layout.delimiter, block, lookahead)
    return file_format
