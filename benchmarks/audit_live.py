"""How often the live model's scores alone show signal: `python -m benchmarks.audit_live`.

The reference network gets two passes, since it only supplies the hidden widths.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks import audit_files
from benchmarks.audit_warm_start import run_command
from benchmarks.sets import print_header, print_row

KINDS = ("noise", "walks", "ar1_noise", "single_walk")
FLAGS = ("--shape", 8, "--iterations", 2, "--ensemble", 0, "--no-leak-check")


@click.command()
@click.option("--files", default=100, type=click.IntRange(1), show_default=True)
def main(files: int) -> None:
    """Audit --files tables of each kind that holds no signal, and print the rate."""
    print_header("kind", "files", "live signal")
    with TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "table.csv")
        for kind in KINDS:
            count = 0
            for seed in range(files):
                table = getattr(audit_files, f"generate_{kind}")(seed)
                header = ",".join([*table.input_names, *table.target_names])
                values = np.hstack([table.inputs, table.targets])
                np.savetxt(path, values, delimiter=",", header=header, comments="")
                count += run_command("audit", path, *FLAGS)["live"]["signal"]
            print_row(kind, files, f"{count / files:.1%}")


if __name__ == "__main__":
    main()
