import numpy as np
import pytest
import torch

from lightning_graphs.errors import UserError


def parts(data, number=0):
    split = data.splits[number]
    return [split.train.tolist(), split.val.tolist(), split.test.tolist()]


def test_fractions_are_stratified_and_cover_every_node(load):
    data = load(name="synthetic", num_nodes=200, train_fraction=0.5, val_fraction=0.1)
    assert [torch.bincount(data.y[part]).tolist() for part in parts(data)] == [[25] * 4, [5] * 4, [20] * 4]
    assert sorted(np.concatenate(parts(data))) == list(range(200))


def test_per_class(load):
    data = load(name="synthetic", num_nodes=200, train_per_class=3, val_per_class=4)
    assert [torch.bincount(data.y[part]).tolist() for part in parts(data)] == [[3] * 4, [4] * 4, [43] * 4]


def test_only_the_split_seed_moves_a_split(load):
    def draw(**settings):
        return load(name="synthetic", num_nodes=100, **settings)

    first = draw()
    torch.manual_seed(1)
    np.random.seed(1)
    assert parts(draw()) == parts(first) != parts(draw(split_seed=1))
    assert parts(draw(num_splits=3, split_index=2)) == parts(draw(num_splits=3), 2) != parts(first)


def test_split_file(load):
    np.savez("s.npz", train_0=[3, 1], val_0=[2], test_0=[0], train_1=[5], val_1=[6], test_1=[])
    data = load(name="synthetic", split_file="s.npz")
    assert [parts(data, 0), parts(data, 1)] == [[[1, 3], [2], [0]], [[5], [6], []]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_0": [1], "val_0": [2], "test_0": [1]}, "node 1 is in both train and test"),
        ({"train_0": [1], "val_0": [2], "test_0": [1000]}, "test holds node 1000"),
        ({"train_0": [True], "val_0": [2], "test_0": [3]}, "whole numbers"),
        ({"train": [1]}, "train_0"),
    ],
)
def test_bad_split_file(load, arrays, message):
    np.savez("s.npz", **arrays)
    with pytest.raises(UserError, match=message):
        load(name="synthetic", split_file="s.npz")


def table(column, cells):
    rows = (
        f"{name},{cell},{'xy'[row % 2]}\n" for row, (name, cell) in enumerate(zip("abcdefghij", cells, strict=False))
    )
    return f"id,{column},label\n" + "".join(rows)


def test_split_column_in_any_spelling(load_tables):
    data = load_tables(table("Split", ["TRAIN", "training", " Val", "dev", "Test", ""]))
    assert parts(data) == [[0, 1], [2, 3], [4]]
    assert not any("plit" in name for name in data.feature_names)


def test_split_column_is_no_feature_even_when_unused(load_tables):
    data = load_tables(table("split", ["train"] * 5 + ["test"] * 5), train_fraction=0.4)
    assert len(data.splits[0].train) == 4
    assert data.feature_names[0] == "id=a"


def test_validation_nodes_come_from_training_if_there_are_none(load_tables):
    train, val, test = parts(load_tables(table("split", ["train"] * 8 + ["test"] * 2)))
    assert (sorted(train + val), len(val), test) == (list(range(8)), 2, [8, 9])


def test_by_time_keeps_ties_together(load_tables):
    days = [f"2020-01-{day:02}" for day in (9, 8, 7, 7, 7, 5, 4, 3, 2, 1)]
    assert parts(load_tables(table("day", days), split_by_time="day")) == [[5, 6, 7, 8, 9], [2, 3, 4], [0, 1]]


def test_by_group_keeps_groups_whole(load_tables):
    groups = "pqrstpqrst"
    data = load_tables(table("team", groups), split_by_group="team")
    assert [len({groups[node] for node in part}) for part in parts(data)] == [3, 1, 1]
    assert [len(part) for part in parts(data)] == [6, 2, 2]


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["train", "trian"], {"split": "c"}, "row 3, column c: 'trian' is not train"),
        (["test", "test"], {"split": "c"}, "0 labelled nodes are left to train on"),
        (["train", "val"], {"split": "c", "split_seed": 1}, "data.split_seed does not apply"),
        (["1", ""], {"split_by_time": "c"}, "row 3, column c: a blank cell is no time"),
        (["p", "q"], {"split_by_group": "c"}, "only 2 different values"),
        (["p", "q"], {"train_per_class": 5}, "Class x has 1 nodes"),
        (["p", "q"], {"split_index": 1}, "data.split_index must be below 1"),
    ],
)
def test_refusals(load_tables, cells, settings, message):
    with pytest.raises(UserError, match=message):
        load_tables(table("c", cells), **settings)
