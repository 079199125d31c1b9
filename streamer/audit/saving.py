"""Building of a saved model from an audit, and loading of its reference network."""

from pathlib import Path

import numpy as np

from engine.audit import AuditConfig, AuditResult, Predictor, TrainingConfig
from engine.limits import MAX_INPUTS
from streamer.audit.live_run import LiveRun
from streamer.audit.loading import History
from streamer.core.errors import InputError
from streamer.streams.saved_model import (
    FINGERPRINTED_ROWS,
    SavedModel,
    SavedNetwork,
    compute_fingerprint,
    read_saved_model,
)


def check_savable(history: History) -> None:
    """Raise InputError if `history` has more inputs than a live model supports."""
    if (count := len(history.table.input_names)) > MAX_INPUTS:
        raise InputError(
            f"--save: a live model reads at most {MAX_INPUTS} inputs, not {count}. "
            "Choose them with --inputs."
        )


def build_saved_model(
    history: History, config: AuditConfig, result: AuditResult, live: LiveRun
) -> SavedModel:
    """Return the saved model of `live`, from the audit of `history` with `config` and `result`."""
    fit = result.trial.fits[-1]
    arrays = {name: array.tobytes() for name, array in fit.get_arrays().items()}
    names = result.trial.dataset.input_names
    network = SavedNetwork(fit.shape, names, config.training_config.sigmoid_output, arrays)
    times = history.recording.times
    period = float(np.fmin.reduce(times)), float(np.fmax.reduce(times))
    columns, rows = tuple(history.recording.columns), history.matrix
    fingerprints = [
        compute_fingerprint(columns, row, history.fields)
        for row in rows[:FINGERPRINTED_ROWS].tolist()
    ]
    models = {target: model.dump() for target, model in live.models.items()}
    return SavedModel(live.options, history.fields, models, network, period, fingerprints)


def load_network(path: str | Path) -> tuple[Predictor, list[str]]:
    """Return the reference network of the saved model at `path`, and its input names in order."""
    saved = read_saved_model(path)
    shape = saved.network.shape
    training_config = TrainingConfig(
        model="classic" if saved.options.model == "classic" else "auto",
        sigmoid_output=saved.network.sigmoid_output,
    )
    predictor = Predictor.allocate_empty(shape, training_config)
    for name, array in predictor.get_arrays().items():
        array[:] = np.frombuffer(saved.network.arrays[name], array.dtype)
    return predictor, saved.network.inputs
