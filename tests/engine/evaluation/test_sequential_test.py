import numpy as np
import pytest

from benchmarks.verdict import (
    compute_verdicts,
    find_first,
    sample_gaussian,
    sample_heavy_tailed,
    sample_misclassifications,
    sample_rare_outliers,
)


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.mark.parametrize("horizon", [1, 6])
def test_equal_errors_rarely_get_a_verdict(random, horizon):
    runs = [
        compute_verdicts(sample_gaussian(random, 10_000, overlap=horizon), horizon)
        for _ in range(300)
    ]
    assert np.mean([run.any() for run in runs]) <= 0.05


def test_autocorrelated_gains_rarely_get_a_verdict(random):
    runs = [compute_verdicts(sample_gaussian(random, 10_000, overlap=6)) for _ in range(200)]
    assert np.mean([run.any() for run in runs]) <= 0.05


def test_heavy_tails_with_the_same_mae_are_not_better(random):
    runs = [compute_verdicts(sample_heavy_tailed(random, 20_000)) for _ in range(100)]
    assert np.mean([run.max() == 1 for run in runs]) <= 0.1


@pytest.mark.parametrize("one_in", [100, 1000, 5000])
def test_rare_outliers_that_raise_the_mae_do_not_end_as_better(random, one_in):
    feeds = [sample_rare_outliers(random, 20_000, one_in) for _ in range(30)]
    losers = [(model, base) for model, base in feeds if model.mean() > np.abs(base).mean()]
    assert len(losers) > 10
    assert all(compute_verdicts(errors)[-1] != 1 for errors in losers)


def test_a_tenth_off_the_error_is_recognised_within_500_cases(random):
    delays = [
        find_first(compute_verdicts(sample_gaussian(random, 3000, 0.1)) == 1) for _ in range(200)
    ]
    assert np.median(delays) <= 500


def test_a_million_good_cases_do_not_hide_a_loss(random):
    gains = np.repeat([0.1, -0.2], [1_000_000, 5000])
    runs = [compute_verdicts(sample_gaussian(random, len(gains), gains)) for _ in range(5)]
    assert all(run[5000:1_000_000].mean() > 0.99 for run in runs)
    assert np.median([find_first(run[1_000_000:] == -1) for run in runs]) <= 1000


def test_a_verdict_outlasts_a_few_bad_cases_but_not_its_cause(random):
    gains = np.repeat([0.6, -1.5, 0.6, 0.0], [5000, 15, 1000, 10_000])
    run = compute_verdicts(sample_gaussian(random, len(gains), gains))
    assert run[200:6015].min() == 1
    assert run[-1] == 0


def test_a_model_that_becomes_the_baseline_is_undecided(random):
    model, base = sample_gaussian(random, 3000, 0.5)
    model[1500:] = base[1500:]
    assert compute_verdicts((model, base))[[1499, -1]].tolist() == [1, 0]


def test_an_outlier_in_the_feed_does_not_change_the_verdict(random):
    for gain, verdict in ((0.0, 0), (0.3, 1)):
        model, base = sample_gaussian(random, 2000, gain)
        model[1000], base[1000:1002] = 65535, 65535
        assert set(compute_verdicts((model, base))[900:]) == {verdict}


def test_error_rates_are_judged_through_their_ties(random):
    assert compute_verdicts(sample_misclassifications(random, 30_000, 0.02, gain=0.5))[-1] == 1
    assert compute_verdicts(sample_misclassifications(random, 30_000, 0.02, gain=-1.0))[-1] == -1
    assert not compute_verdicts((np.zeros(5000), np.zeros(5000))).any()


@pytest.mark.parametrize("unit", [2.0**-100, 2.0**330])
def test_units_do_not_matter(random, unit):
    model, base = sample_gaussian(random, 3000, 0.1)
    assert (compute_verdicts((model * unit, base * unit)) == compute_verdicts((model, base))).all()


def test_the_longest_horizon_can_still_be_decided(random):
    assert compute_verdicts(sample_gaussian(random, 200_000, 0.6, overlap=1000), 1000)[-1] == 1
