"""The schema of format 1, which stored raw memory without one. It is released: never edit it."""

import math
from typing import Any, Final

import numpy as np

from engine.jit.decorators import define_record

_PLAN = define_record(
    auto="?",
    classify="?",
    judge="?",
    shared_scale="?",
    horizon="i8",
    parts="i8",
    control="?",
    shuffled="?",
    ensemble="i8",
)
_CLOCK = define_record(last="f8", started="?", gaps=("f8", 5), gaps_seen="i8", period="f8")
_BOUNDS = define_record(low="f8", high="f8", known="?", expansions="i8")
_HEALTH = define_record(
    patience="i8",
    gentle="?",
    unchanged="i8",
    cases="i8",
    loss="f8",
    idle_loss="f8",
    saturation=("f8", 6),
    dead=("i8", 6),
    reinits="i8",
    rollbacks="i8",
)
_SCORES = define_record(
    scored="i8",
    latest=("f8", 6),
    total=("f8", 6),
    recent=("f8", 6),
    brier_cases="i8",
    brier="f8",
    class_cases=("i8", 32),
    class_hits=("i8", 32),
)
_GAMBLER = define_record(
    wealth=("f8", 6), unpaid=("f8", 6), unpaid_squares=("f8", 6), turnover="f8"
)
_STREAKS = define_record(mean="f8", trace="f8", variance="f8", covariance="f8")
_VERDICT = define_record(
    standing="i8",
    for_model=_GAMBLER,
    for_baseline=_GAMBLER,
    streaks=_STREAKS,
    rounds="i8",
    scale="f8",
    gain="f8",
    cases="i8",
    ties="i8",
)
_RHYTHM = define_record(
    day_ends="f8",
    today=("f8", 24),
    cases_today=("f4", 24),
    excess=("f4", 24),
    weight=("f4", 24),
    promised="f8",
    borne_out="f8",
    trust="f8",
)
_ECHO = define_record(last="f8", seen="i8", steps="f8", spread="f8", mean="f8")
_SUDDEN = define_record(
    sample=("f8", 256),
    evidence="f8",
    alarm="f8",
    run_sum="f8",
    run_mean="f8",
    clustering="f8",
    runs="i8",
)
_SLOW = define_record(block_sum="f8", last="f8", smooth="f8", best="f8", noise="f8", evidence="f8")
_DRIFT = define_record(
    rhythm=_RHYTHM,
    echo=_ECHO,
    sudden=_SUDDEN,
    slow=_SLOW,
    seen="i8",
    usual="f8",
    pooled="f8",
    pooled_cases="i8",
)
_END = define_record(stretch="f8", weights=("f8", 7), unused="f8")
_INTERVAL = define_record(
    seen="i8",
    usual="f8",
    least="f8",
    sizes=("f8", 3),
    last_error="f8",
    last_actual="f8",
    level="f8",
    level_spread="f8",
    hourly=("f8", 25),
    below=_END,
    above=_END,
    judged="i8",
    coverage="f8",
)
_RANDOM = define_record(state="u8")
_CLASSIC = define_record(lags=("f8", 8), lag_bounds=(_BOUNDS, 8), target=_BOUNDS)
_TRACE = define_record(
    latest=("f8", (128, 6)),
    errors=("f8", (64, 4)),
    last_case=("i8", 64),
    doublings="i8",
    block="i8",
    filled="i8",
)
_CORE = define_record(
    plan=_PLAN,
    drawn="?",
    cases="i8",
    last="f8",
    mean="f8",
    unlearnable="i8",
    clock=_CLOCK,
    shared_bounds=_BOUNDS,
    health=_HEALTH,
    scores=_SCORES,
    verdicts=(_VERDICT, 2),
    decided_at="i8",
    drift=_DRIFT,
    drift_events="i8",
    interval=_INTERVAL,
    check_random=_RANDOM,
    errors=("f4", 32),
    classic=_CLASSIC,
    trace=_TRACE,
)
_GUARD = define_record(
    opening=("f8", 5), seen="i8", streak="i8", suspicion="f8", nearest_suspect="f8"
)
_SERIES = define_record(
    bounds=_BOUNDS,
    guard=_GUARD,
    held="i8",
    reverted="i8",
    levels="i8",
    level="f8",
    change="f8",
    leap="f8",
    first_steps=("f8", 5),
    steps="i8",
    step="f8",
    recent_step="f8",
    activity="f8",
    unit="f8",
    ruler=_BOUNDS,
)
_SIZE = define_record(count="i8", mean="f8")
_DEVIATION = define_record(gap="f8", size=_SIZE)
_GAP = define_record(square="f8")
_TREND = define_record(
    block="f8", short="f8", middle="f8", long="f8", jump=_GAP, short_gap=_GAP, long_gap=_GAP
)
_INPUT_DRIFT = define_record(level=_TREND, spread=_TREND, last="f8", seen="i8", hold="i8")
_COLLAPSE = define_record(
    readings=("f8", 2), weights=("f8", 2), scaled=("f8", 2), found="?", reported="?"
)
_LEAK = define_record(
    reading="f8",
    target="f8",
    change="f8",
    slope="f8",
    votes="i8",
    agreement="f8",
    label="i4",
    found="?",
    reported="?",
)
_IMPORTANCE = define_record(lent="i8", trials="i8", recent="f8")
_SLOT = define_record(
    reading="f8",
    category="?",
    series=_SERIES,
    average=_DEVIATION,
    drift=_INPUT_DRIFT,
    collapse=_COLLAPSE,
    leak=_LEAK,
    importance=_IMPORTANCE,
)
_BASIS = define_record(seen="i8", size="f8", hour="i4", clues=("f4", 7))
_TRIAL = define_record(slot="i8", prediction="f8")
_FORECAST = define_record(
    issued="?",
    time="f8",
    predictions=("f8", 6),
    lower="f8",
    upper="f8",
    basis=_BASIS,
    probability="f8",
    trial=_TRIAL,
    origin="f8",
    unit="f8",
    members=("f8", 5),
    run="i8",
    margin="i8",
)
_NODE = define_record(slope="f4", flat_windows="i4", redraws="i4", dead="?")
_TRAINING = define_record(
    adam="?",
    rate="f8",
    boost="f8",
    momentum="f8",
    decay="f8",
    delta_clip="f8",
    step_clip="f8",
    slope_floor="f8",
    shadow_rate="f8",
    batch="i8",
    gathered="i8",
    steps="i8",
    moment_steps="i8",
    random=_RANDOM,
)
_LAYER = define_record(
    fan_in="i8",
    width="i8",
    activation="i8",
    stride="i8",
    first_weight="i8",
    first_input="i8",
    first_node="i8",
    update_ratio="f8",
)
_SPREAD = define_record(cases="i8", recent="f8")
_SHUFFLER = define_record(seen="i8", targets=("f8", 512))
_COMPANY = define_record(answers=("f8", 17), spread=_SPREAD, shuffler=_SHUFFLER)
_BLEND = define_record(usual_unit="f8", behind=("f8", 5), weights=("f8", 5))
_LINEAR = define_record(
    updates="i8",
    usual_error="f8",
    regret="f8",
    usual_regret="f8",
    weights=("f4", 64),
    inputs=("f4", 64),
    gain=("f4", 64),
)
_ANALOGUES = define_record(
    seen="i8",
    unit="f8",
    past=("f4", 1026),
    near=("f4", 1025),
    usual=("f4", 1025),
    outcome="f8",
    change="f8",
    level="f8",
)
_PROFILE = define_record(
    visits=("u2", 336),
    change=("f8", 336),
    level=("f8", 336),
    surprise="f8",
    usual_level="f8",
    distance=_SIZE,
)
_HISTORY = define_record(
    series=_SERIES,
    horizon_change=_SIZE,
    unit="f8",
    volatility="f8",
    averages=(_DEVIATION, 3),
    moved="f8",
    season="i8",
    analogue_distance=_SIZE,
    analogues=_ANALOGUES,
    profiles=(_PROFILE, 2),
)
_FORECASTER = define_record(blend=_BLEND, linear=_LINEAR, history=_HISTORY)
_CLASS_HISTORY = define_record(
    counts=("f8", 32),
    last="i8",
    earlier="i8",
    run="i8",
    recent=("f8", 8),
    daily_cases=("i8", 48),
    daily=("f8", (48, 8)),
)
_ODDS = define_record(cases="f4", changes="f4")
_CLASSIFIER = define_record(
    by_class=(_ODDS, 32),
    by_run=(_ODDS, (8, 96)),
    successors=("f4", (32, 32)),
    departures=("f8", 5),
    gains=("f8", 5),
)

FORMAT_1_DTYPES: Final[dict[str, np.dtype[Any]]] = {
    "core": _CORE,
    "slots": _SLOT,
    "parked": _FORECAST,
    "parked_features": np.dtype(np.float32),
    "parked_chances": np.dtype(np.float32),
    "nodes": _NODE,
    "training": _TRAINING,
    "layers": _LAYER,
    "parameters": np.dtype(np.float32),
    "signals": np.dtype(np.float32),
    "company": _COMPANY,
    "donors": _SLOT,
    "forecaster": _FORECASTER,
    "covariance": np.dtype(np.float32),
    "classes": _CLASS_HISTORY,
    "classifier": _CLASSIFIER,
}


def infer_shape(name: str, byte_count: int, forecast_count: int) -> tuple[int, ...]:
    """Return the shape of the array `name` of `byte_count` bytes, which format 1 did not store."""
    element_count = byte_count // FORMAT_1_DTYPES[name].itemsize
    row_counts = {"parked_features": forecast_count, "parked_chances": forecast_count}
    row_counts |= {"parameters": 6, "signals": 4, "covariance": math.isqrt(element_count)}
    if name not in row_counts:
        return (element_count,)
    return row_counts[name], element_count // max(row_counts[name], 1)
