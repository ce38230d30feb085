import numpy as np
import pytest

from lightning_graphs.experiments.significance import ALPHA, holm, interval, paired_p_value

# The gain in hours of sleep from Student's 1908 paper: t = 4.06 on 9 degrees of freedom.
SLEEP = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]


def test_students_own_example():
    assert paired_p_value(SLEEP) == pytest.approx(0.002833, abs=1e-6)
    assert interval(SLEEP) == pytest.approx((0.7001, 2.4599), abs=1e-4)


def test_equal_differences_are_not_certain():
    assert paired_p_value([0.0, 0.0, 0.0]) == 1
    assert paired_p_value([0.01]) == 1
    assert paired_p_value([0.01, 0.01 + 1e-8]) == 0.5
    assert paired_p_value([-0.01] * 10) == 1 / 512
    assert interval([0.8]) is None


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]


def test_equal_models_seldom_differ_however_many_pairs_there_are():
    scores = np.random.default_rng(0).normal(size=(150, 4, 5))
    pairs = list(zip(*np.triu_indices(4, 1), strict=True))
    p_values = [[paired_p_value((trial[a] - trial[b]).tolist()) for a, b in pairs] for trial in scores]
    assert np.mean([min(values) < ALPHA for values in p_values]) > 0.15
    assert np.mean([min(holm(values)) < ALPHA for values in p_values]) < 0.09
