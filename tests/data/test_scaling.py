import json

import numpy as np
import pytest
import torch
from scipy import sparse

from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.load import load_data
from lightning_graphs.data.scaling import fit_scaling, scale


def scaled(x, method):
    result = scale(x, json.loads(json.dumps(fit_scaling(x, method))))
    return result.toarray() if sparse.issparse(result) else result


@pytest.fixture
def words():
    counts = np.random.default_rng(0).poisson(np.linspace(0.01, 0.3, 150), (300, 150)).astype(np.float32)
    counts[0], counts[:, 0] = 0, 0
    return counts


def test_tfidf_is_scikit_learns(words):
    from sklearn.feature_extraction.text import TfidfTransformer

    expected = TfidfTransformer().fit_transform(words).toarray()
    for x in (words, sparse.csr_array(words)):
        np.testing.assert_allclose(scaled(x, "tfidf"), expected, atol=1e-6)


def test_spread_gives_every_used_column_the_same_size(words):
    squares = np.square(scaled(sparse.csr_array(words), "spread")).mean(0)
    np.testing.assert_allclose(squares[words.any(0)], 1 / words.any(0).sum())


def test_auto_gives_words_unit_rows_that_no_column_drowns(words):
    words[1:, 5] = 1e6
    x = scaled(sparse.csr_array(words), "auto")
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), [0] + [1] * 299)
    assert np.square(x[:, 5]).mean() < 0.6


def test_auto_standardises_dense_columns_but_does_not_inflate_a_rare_yes():
    x = np.random.default_rng(0).normal([5, -300, 0, 0], [0.01, 1000, 0, 0], (500, 4)).astype(np.float32)
    x[0, 3] = 1
    result = scaled(x, "auto")
    np.testing.assert_allclose(result.mean(0), 0, atol=1e-3)
    np.testing.assert_allclose(result.std(0)[:3], [0.5**0.5, 0.5**0.5, 0], atol=0.01)
    assert result[0, 3] < 2


@pytest.mark.parametrize("method", ["auto", "tfidf", "spread"])
def test_features_that_are_all_zero_stay_so(method):
    assert not scaled(sparse.csr_array((5, 200), dtype=np.float32), method).any()


def test_hidden_features_are_zero_and_shape_nothing_else():
    def features(**settings):
        return load_data(DataConfig(name="synthetic", **settings)).x.to_dense()

    whole, few = features(), features(hide_features=0.9)
    shown = few.any(1)
    assert shown.sum() == 100
    assert torch.equal(few[shown], whole[shown])
    assert not torch.equal(features(hide_features=0.9, hide_seed=1).any(1), shown)
    standard = features(hide_features=0.9, normalize="standardize")
    assert not standard[~shown].any()
    torch.testing.assert_close(standard[shown].mean(0), torch.zeros(32))
