"""Signal and noise, false alarms, causes and intervals, by seeded simulation from known populations."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from eigenlens import analyze


def factors(n, d, k=3, seed=0, draw=None):
    """Each column is one of k factors, plus noise."""
    rng = np.random.default_rng([seed, d])
    draw = draw or (lambda rng, shape: rng.normal(size=shape))
    return draw(rng, (n, k))[:, np.arange(d) % k] + 0.6 * draw(rng, (n, d))


def words(result):
    return " ".join(str(result).split())


def test_only_the_components_above_noise_are_interpreted():
    data = factors(400, 25, 5)
    result, chosen = analyze(data, rotate="varimax"), analyze(data, 5, rotate="varimax")
    assert result.n_components > 15
    assert result.signal_components == result.limits.components == result.to_dict()["signal_components"] == 5
    assert f"{result.n_components} components kept" in words(result)
    assert "5 components stand above noise" in words(result)
    np.testing.assert_allclose(result.limits[:5], chosen.limits[:5])
    np.testing.assert_allclose(result.distances["T2", "Q"], chosen.distances["T2", "Q"])
    np.testing.assert_allclose(result.rotated().loadings[:, 1:], chosen.rotated().loadings[:, 1:], atol=1e-7)
    np.testing.assert_allclose(result.scores[:, -5:], chosen.scores[:, -5:], atol=1e-7)


@pytest.mark.parametrize("k", [1, 8, 0.9])
def test_a_count_that_was_asked_for_is_used_throughout(k):
    result = analyze(factors(400, 25, 5), k)
    assert result.signal_components == 5
    assert result.limits.components == result.rotated().correlations.height == result.n_components


def test_at_least_two_components_judge():
    result = analyze(factors(300, 10, 1))
    assert (result.signal_components, result.limits.components) == (1, 2)


def test_two_directions_are_left_for_q():
    across = np.linalg.svd(np.eye(5) - 0.2)[2][:4]  # five columns that nearly add up to a constant
    rng = np.random.default_rng(0)
    result = analyze(rng.normal(size=(3000, 4)) @ across + 0.01 * rng.normal(size=(3000, 5)))
    assert (result.n_components, result.signal_components, result.limits.components) == (4, 4, 3)


def test_pure_noise_is_not_interpreted():
    result = analyze(np.random.default_rng(0).normal(size=(100, 20)))
    assert (result.signal_components, result.limits.components) == (0, 2)
    assert "No component stands above noise" in words(result)
    assert "Strongest variables" not in words(result)


@pytest.mark.parametrize(("n", "d"), [(10, 30), (60, 8)])
def test_parallel_analysis_fires_on_one_table_of_noise_in_twenty(n, d):
    tables = np.random.default_rng(0).normal(size=(2000, n, d))
    threshold = analyze(tables[0])._study.shape.noise_ratios[0]
    values = np.linalg.svd(stats.zscore(tables, axis=1), compute_uv=False) ** 2
    assert 0.025 < np.mean(values[:, 0] / values.sum(axis=1) > threshold) < 0.09


def uneven(values, kind, rng):
    """A table, and the options with which to analyse it."""
    frame = pd.DataFrame(values).add_prefix("v")
    if kind == "gaps":
        return frame.mask(rng.random(frame.shape) < 0.35), {}
    weights = rng.lognormal(0, 0.6, len(frame))
    return frame.assign(w=weights / weights.mean()), {"weights": "w"}


@pytest.mark.parametrize("kind", ["gaps", "weights"])
@pytest.mark.parametrize(("n", "d"), [(40, 150), (300, 24)])
def test_gaps_and_survey_weights_neither_make_signal_nor_hide_it(kind, n, d):
    rng = np.random.default_rng(0)
    tables = [uneven(rng.normal(size=(n, d)), kind, rng) for _ in range(10)]
    assert sum(analyze(table, **options).signal_components for table, options in tables) <= 1
    assert all(analyze(table, "parallel", **options).n_components == 1 for table, options in tables[:3])
    table, options = uneven(factors(n, d), kind, rng)
    assert analyze(table, **options).signal_components == analyze(table, "parallel", **options).n_components == 3


def test_whole_weights_are_repeats_to_parallel_analysis():
    frame, counts = pd.DataFrame(factors(60, 6)).add_prefix("v"), np.arange(60) % 7 + 1
    weighted, repeated = analyze(frame.assign(w=counts), weights="w"), analyze(frame.loc[frame.index.repeat(counts)])
    np.testing.assert_allclose(weighted._study.shape.noise_ratios, repeated._study.shape.noise_ratios)


def skewed(rng, shape):
    return rng.lognormal(0, 0.8, shape)


def drifting(rng, shape):
    return signal.lfilter([1], [1, -0.95], rng.normal(size=(shape[0] + 100, shape[1])), axis=0)[100:]


@pytest.mark.parametrize(("draw", "n", "d", "most"), [
    (None, 300, 12, 0.03), (skewed, 500, 12, 0.035), (skewed, 40, 30, 0.05), (drifting, 500, 12, 0.05),
], ids=["normal", "skewed", "short and skewed", "serial"])  # fmt: skip
def test_two_limits_at_99_percent_flag_few_new_rows(draw, n, d, most):
    rates, by_fitted_limits = [], []
    for seed in range(12):
        data = factors(n + 2000, d, seed=seed, draw=draw)
        model = analyze(data[:n], confidence=0.99).model
        new = model.distances(data[n:])
        rates.append((new["over_T2"] | new["over_Q"]).mean())
        by_fitted_limits.append(((new["T2"] > model.limits.t2) | (new["Q"] > model.limits.q)).mean())
    assert 0.005 < np.mean(rates) < most
    assert draw is None or np.mean(by_fitted_limits) > 0.06  # so the case is one that normal theory gets wrong


def test_gaps_in_the_fit_raise_no_alarms_on_complete_rows():
    rates = []
    for seed in range(8):
        data = factors(1300, 12, seed=seed)
        data[:300][np.random.default_rng(seed).random((300, 12)) < 0.3] = np.nan
        rates.append(len(analyze(data[:300], confidence=0.99).monitor(data[300:])) / 1000)
    assert 0.007 < np.mean(rates) < 0.035


@pytest.mark.parametrize(("draw", "n", "d"), [(None, 40, 150), (None, 200, 8), (drifting, 500, 12)])
def test_a_kernel_model_flags_faults_and_few_other_rows(draw, n, d):
    rates = []
    for seed in range(5):
        data = factors(n + 500, d, seed=seed, draw=draw)
        result, faulty = analyze(data[:n], method="kernel", confidence=0.99), data[n:] + 9 * data.std(axis=0)
        rates.append([len(result.monitor(rows)) / len(rows) for rows in (data[:n], data[n:], faulty)])
    own, new, faults = np.mean(rates, axis=0)
    assert max(own, new) < 0.06
    assert faults == 1


@pytest.mark.parametrize("method", ["pca", "kernel"])
def test_rows_that_are_left_out_are_judged_as_new_rows(method):
    frame = pd.DataFrame(factors(90, 60)).add_prefix("v").assign(id=[f"{'ab'[i // 30 > 0]}{i}" for i in range(90)])
    frame.loc[89, "v0"] += 30
    result = analyze(frame, method=method, exclude_rows=["b*"], confidence=0.99)
    odd = [name for name in result.odd_rows["id"] if name.startswith("b")]
    assert odd == result.monitor(frame[30:])["id"].to_list()
    assert "b89" in odd
    assert len(odd) < 10
    weighted = analyze(frame.assign(w=[1] * 30 + [0] * 60), method=method, weights="w", confidence=0.99)
    odd = [name for name in weighted.odd_rows["id"] if name.startswith("b")]
    assert odd == weighted.monitor(frame[30:])["id"].to_list()


def test_normal_data_mostly_keeps_the_textbook_limit():
    n, k = 300, 3
    textbook = k * (n - 1) * (n + 1) / (n * (n - k)) * stats.f.ppf(0.95, k, n - k)
    found = np.array([analyze(factors(n, 12, seed=seed), k).limits.t2_new for seed in range(20)])
    assert np.isclose(found, textbook, rtol=1e-9).mean() >= 0.75
    np.testing.assert_allclose(found, textbook, rtol=0.25)


def test_t2_fires_when_there_are_nearly_as_many_components_as_rows():
    rates = []
    for seed in range(8):
        data = factors(1030, 60, seed=seed)
        rates.append(analyze(data[:30], 22).model.distances(data[30:])["over_T2"].mean())
    assert 0.01 < np.mean(rates) < 0.1


@pytest.mark.parametrize("n", [30, 60])
def test_one_typo_in_the_fit_does_not_hide_later_faults(n):
    data = factors(n + 200, 12)
    data[n // 3, 0] = 100
    data[n:, 5] += 8
    assert len(analyze(data[:n], 3, confidence=0.99).monitor(data[n:])) > 180


def test_rounding_raises_no_alarm_but_a_broken_identity_does():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(1200, 2)) @ rng.normal(size=(2, 8)) + 1e4
    model = analyze(data[:200]).model
    assert not model.distances(data[200:])["over_Q"].any()
    assert model.distances(data[200:] + 1e-3 * np.eye(8)[0])["over_Q"].all()


def test_a_streamed_file_gets_the_limits_of_the_table(tmp_path, streamed):
    data = pd.DataFrame(factors(300, 6, 2, draw=skewed)).add_prefix("v")
    expected = analyze(data.to_numpy()).limits
    data.to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_allclose(analyze(tmp_path / "t.csv").limits[:5], expected[:5], rtol=1e-7)


def test_a_wrong_value_is_blamed_on_its_own_column():
    data = pd.DataFrame(factors(400, 8, 2)).add_prefix("v")
    odd = analyze(data).monitor(data.mean().to_numpy() + pd.DataFrame(8 * np.eye(8), columns=data.columns))
    assert odd["variables"].to_list() == [f"{name} (100%)" for name in data.columns]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_causes_where_squares_leave_the_range_of_float64(unit):
    data = factors(100, 6, 2)
    usual, extreme = (analyze(data * each, 2, standardize=False).odd_rows for each in (1, unit))
    assert extreme["variables"].to_list() == usual.filter("over_T2")["variables"].to_list()


def test_causes_that_cannot_be_told_apart():
    """Only a and b share the first factor, so a fault in either opens the same gap between them."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 2))[:, [0, 0, 1, 1, 1, 1]], columns=list("abcdef"))
    data += 0.1 * rng.normal(size=data.shape)
    new = pd.DataFrame(np.eye(6)[[0, 2]], columns=data.columns) + data.mean()
    paired, alone = analyze(data).monitor(new)["variables"]
    assert paired == "a or b (100%; they cannot be told apart)"
    assert alone == "c (100%)"


@pytest.mark.parametrize(("n", "d", "draw"), [
    (30, 120, None), (200, 10, lambda rng, shape: rng.exponential(size=shape)),
], ids=["wide", "skewed"])  # fmt: skip
def test_intervals_cover_the_population(n, d, draw):
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(d, d)))[0]
    spreads = np.r_[np.sqrt(d) * np.array([1, 0.5]), np.ones(d - 2)]
    values, loadings = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        latent = draw(rng, (n, d)) if draw else rng.normal(size=(n, d))
        result = analyze(latent * spreads @ directions.T, 2, standardize=False)
        intervals = result.bootstrap(40, seed=seed)
        true = directions[:, :2] * spreads[:2]
        true = (true * np.sign((true * result.loadings["PC1", "PC2"].to_numpy()).sum(axis=0))).T.ravel()
        for hits, table, truth in (
            (values, intervals.eigenvalues, spreads[:2] ** 2),
            (loadings, intervals.loadings, true),
        ):
            hits.extend((table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy()))
    assert np.mean(values) > 0.87
    assert 0.87 < np.mean(loadings) < 0.995


def test_intervals_widen_for_the_column_that_has_the_gaps():
    hits = []
    for seed in range(30):
        data = factors(200, 6, 1, seed=seed)
        data[:140, 0] = np.nan
        first = analyze(data, 1, standardize=False).bootstrap(60).loadings.row(0, named=True)
        hits.append(first["low"] <= np.sqrt(6.36 / 6) <= first["high"])
    assert np.mean(hits) > 0.85


def test_a_column_that_wakes_up_late_does_not_hide_faults():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2)) @ rng.normal(size=(2, 8)) + 0.5 * rng.normal(size=(700, 8))
    X[:400, 0] *= 1e-6
    model = analyze(X[:500], 2, confidence=0.99)
    assert len(model.monitor(X[500:] + 10 * X.std(axis=0) * rng.choice([-1, 1], 8))) == 200
