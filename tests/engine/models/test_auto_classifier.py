import numpy as np
import pytest

from tests.support.models import train_new_model


def compute_error_rate(outcomes, of="prediction"):
    return (outcomes[of] != outcomes["actual"]).mean()


def test_it_learns_a_cycle_of_classes():
    outcomes, totals = train_new_model(np.arange(900) % 3, classify=True)
    assert compute_error_rate(outcomes[100:]) == 0
    assert outcomes["probability"][-1] > 0.95
    assert totals["brier"] < 0.05
    assert (totals["recall"][:3] > 0.9).all()


def test_it_learns_a_class_from_an_input():
    x = np.random.default_rng(0).normal(size=3000)
    outcomes, _ = train_new_model(np.digitize(x, [-0.5, 0.5]), [x], classify=True, horizon=0)
    assert compute_error_rate(outcomes[1500:]) < 0.1


def test_a_new_class_can_come_at_any_time():
    outcomes, _ = train_new_model(np.r_[np.arange(1000) % 2, np.arange(2000) % 5], classify=True)
    assert set(outcomes["prediction"][1:1002]) == {0, 1}
    assert compute_error_rate(outcomes[-500:]) == 0


@pytest.mark.parametrize("seed", range(3))
def test_where_changes_cannot_be_foreseen_it_keeps_the_last_class(seed):
    y = (np.random.default_rng(seed).random(10_000) < 0.02).cumsum() % 2
    outcomes, _ = train_new_model(y, classify=True)
    assert compute_error_rate(outcomes[1:]) <= compute_error_rate(outcomes[1:], "baseline")
