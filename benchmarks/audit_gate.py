"""Signal and leak detection rates of the audit: `python -m benchmarks.audit_gate`.

Each kind of table is generated many times, with 300 rows, and audited with the default settings.
"""

import click
import numpy as np

from benchmarks import audit_files
from engine.audit.fitting import TrainingConfig
from engine.audit.procedure import AuditConfig, AuditResult, run_audit

KINDS = ("noise", "walks", "product", "ar1_noise", "single_walk", "lagged_cycle")
COLUMNS = (
    "files",
    "signal",
    "gate alone",
    "one control alone",
    "leak gap above 15%",
    "and significant",
    "a and b lead",
    "median gap",
)


def get_flags(result: AuditResult) -> tuple[bool, ...]:
    """Return the flags of `result` for the rate columns of COLUMNS."""
    leak, top_inputs = result.leak, set(np.argsort(result.importance)[-2:])
    passed = result.signal, result.gate.passed, result.control.passed
    return *passed, leak.found, leak.found and not leak.may_be_luck, top_inputs == {0, 1}


@click.command()
@click.argument("kinds", nargs=-1, type=click.Choice(KINDS))
@click.option("--files", default=200, type=click.IntRange(1), show_default=True)
def main(kinds: tuple[str, ...], files: int) -> None:
    """Audit --files tables of each of KINDS, and print the rates."""
    print(f"| kind | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    for kind in kinds or KINDS:
        # None of these rates depends on the ensemble.
        config = AuditConfig(
            training_config=TrainingConfig(), horizon=int(kind == "single_walk"), members=()
        )
        audits = [
            run_audit(getattr(audit_files, f"generate_{kind}")(seed), config)
            for seed in range(files)
        ]
        rates = [
            f"{rate:.1%}" for rate in np.mean([get_flags(result) for result in audits], axis=0)
        ]
        if kind != "product":
            rates[-1] = ""
        gap = np.median([result.leak.gap_percent for result in audits])
        print(f"| {kind} | {files} | {' | '.join(rates)} | {gap:.0f}% |", flush=True)


if __name__ == "__main__":
    main()
