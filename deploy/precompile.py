"""Call every compiled entry point once, which puts its machine code in the cache."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamer import Forecaster
from streamer.cli.main import main
from streamer.connectors.mqtt.packet_parser import compile_packet_parser
from streamer.connectors.zeromq.frames import FrameReader
from streamer.runtime.warm_up import load_compiled_code
from streamer.streams.key_detection import detect_interleaving


def run_commands(directory: Path) -> None:
    """Run the commands that read a file, on a small table in `directory`."""
    path, values = directory / "table.csv", np.random.default_rng(0).normal(size=(200, 4))
    table = np.column_stack([1.8e9 + 60 * np.arange(len(values)), values, values[:, 0] > 0])
    np.savetxt(path, table, "%.12g", ",", header="time,y,x,p,q,on", comments="")
    for arguments in (
        f"replay --report {directory / 'report.html'}",
        "replay --target y --prediction p --prediction q --slice on",
        f"audit --target y --save {directory / 'table.model'}",
    ):
        with redirect_stdout(io.StringIO()):
            main([*arguments.split(), str(path)], standalone_mode=False)


def compile_entry_points() -> None:
    """Compile what the daemon, the commands and the Python API call."""
    load_compiled_code()
    FrameReader(1)
    compile_packet_parser()
    detect_interleaving("device", [("a", 1.0)], 1)
    forecaster = Forecaster()
    forecaster.learn_one({"x": 1.0}, 1.0)
    forecaster.learn_many(np.ones((2, 1)), np.ones(2))
    forecaster.predict_one({"x": 1.0})
    with TemporaryDirectory() as directory:
        run_commands(Path(directory))


if __name__ == "__main__":
    compile_entry_points()
