"""Reject an invalid output path before any work is done."""

from pathlib import Path

from streamer.core.errors import InputError


def check_outputs(file: str, *outputs: str | None) -> None:
    """Raise InputError if one of `outputs` is the input `file`, or is in no existing directory."""
    for path in map(Path, filter(None, outputs)):
        if path.exists() and Path(file).exists() and path.samefile(file):
            raise InputError(f"{path} is the file that is being read. Write to another.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: give a file in a directory that exists.")
