import numpy as np
import pytest

from benchmarks import fleets

pytestmark = pytest.mark.usefixtures("data")


def pooled(fleet, side):
    return np.concatenate([split[side].X for split in fleet.values()])


def test_a_time_split_keeps_the_last_rows_and_a_seed_shuffles_the_same_rows():
    by_time, shuffled = fleets.gnfuv(3)["pi2"], fleets.gnfuv(3, seed=0)["pi2"]
    assert [len(rows) for rows in by_time] == [239, 103]
    assert (by_time[1].X[-1, 0], by_time[1].y[-1]) == (31, 33)
    assert sorted([*by_time[0].y, *by_time[1].y]) == sorted([*shuffled[0].y, *shuffled[1].y])
    assert list(by_time[1].y) != list(shuffled[1].y)


def test_noise_flips_only_training_labels():
    clean, noisy = fleets.arem(0), fleets.arem(0, noise=0.2)
    assert len(clean) == 100
    assert all(100 <= len(train) + len(test) <= 300 for train, test in clean.values())
    flips = [np.concatenate([clean[n][i].y != noisy[n][i].y for n in clean]) for i in (0, 1)]
    assert flips[0].mean() == pytest.approx(0.2, abs=0.02)
    assert not flips[1].any()


def test_copied_arem_files_count_once():
    assert len(fleets._arem()) == 82 * 480 - 1  # one recording is a row short


def test_no_unsw_row_occurs_twice():
    fleet = fleets.unsw(0)
    X = np.concatenate([pooled(fleet, 0), pooled(fleet, 1)])
    assert X.shape[1] == 39
    assert len(np.unique(X, axis=0)) == len(X)


def test_no_gas_induction_is_on_both_sides():
    rows, inductions = fleets._gas()
    induction = {x.tobytes(): number for x, number in zip(rows.X, inductions, strict=True)}
    train, test = ({induction[x.tobytes()] for x in pooled(fleets.gas(0), i)} for i in (0, 1))
    assert train and test and not train & test


def test_every_weather_station_has_a_position():
    assert fleets.fmi().keys() == fleets.fmi_positions().keys()
