from pathlib import Path

import pytest

from lightning_graphs.config import find_config, load_config, override, restore_config
from lightning_graphs.config.loading import SHIPPED_ROOT
from lightning_graphs.errors import UserError


def test_a_shipped_config_is_found_by_name_or_by_its_path_in_the_checkout():
    shipped = SHIPPED_ROOT / "configs" / "paper" / "grahies_gcn.yaml"
    assert {find_config(name) for name in ("paper/grahies_gcn", "configs/paper/grahies_gcn.yaml", shipped)} == {shipped}


def test_the_data_set_s_settings_win_over_the_file_and_the_command_line_over_both():
    assert load_config("gtcn").optimizer.lr == 0.01
    assert load_config("gtcn", ["data.name=pubmed"]).optimizer.lr == 0.02
    assert load_config("gtcn", ["optimizer.lr=0.5", "data.name=pubmed"]).optimizer.lr == 0.5


def test_a_file_wins_over_all_of_the_one_that_it_extends():
    Path("gtcn.yaml").write_text("extends: gtcn.yaml\ndata: {name: pubmed}\noptimizer: {lr: 0.3}\n")
    config = load_config("gtcn.yaml")
    assert (config.optimizer.lr, config.model.hop_dropout) == (0.3, 0.5)


def test_a_file_as_windows_saves_it():
    Path("mine.yaml").write_bytes("\ufefftracking:\r\n  run_name: größe\r\n".encode())
    assert load_config("mine.yaml").tracking.run_name == "größe"


@pytest.mark.parametrize("text", ["007", "no", "1e3", "${oc.env:HOME}", "a=b", "[x]", "???", "a${"])
def test_text_on_the_command_line_stays_text(text):
    config = load_config(None, [f"tracking.run_name={text}"])
    assert config.tracking.run_name == text
    assert override(restore_config(config.to_dict()), ["seed=1"]).tracking.run_name == text


def test_a_file_s_interpolations_see_the_overrides():
    Path("mine.yaml").write_text("model: {hidden: 8}\ntracking: {run_name: 'width ${model.hidden}'}\n")
    assert load_config("mine.yaml", ["model.hidden=32"]).tracking.run_name == "width 32"


def test_all_mistakes_are_named_at_once():
    with pytest.raises(UserError) as error:
        load_config(
            "gcn", ["model.hiden=3", "model.dropout=1", "runs=1.5", "optimizer.lr=nan", "loss=3", "model.head=x"]
        )
    assert sorted(str(error.value).splitlines()) == [
        "loss is a section, not a value: write loss.KEY=VALUE.",
        "model.dropout must be at least 0 and below 1, not 1.",
        "model.head must be one of linear, gcn, not 'x'.",
        "model.hiden is not a setting. Did you mean model.hidden?",
        "optimizer.lr must be a finite number, not 'nan'.",
        "runs must be a whole number, not 1.5.",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: [", "cannot be read as UTF-8 YAML"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("- 1", "not a list"),
        ("extends: other.yaml", "extends itself"),
        ("extends: nothing", "No config file nothing"),
        ("tracking: {run_name: 007}", "put it in quotes"),
        ("seed: ${nowhere}", "seed: .*nowhere"),
        ("datasets: {pubmed: {model: {hiden: 1}}}", "datasets.pubmed.model.hiden is not a setting"),
        ("datasets: {pubmd: {seed: 1}}", "datasets.pubmd .* Did you mean pubmed"),
        ("datasets: 3", "datasets must map"),
    ],
)
def test_a_bad_file_names_its_cause(text, cause):
    Path("mine.yaml").write_text(text)
    Path("other.yaml").write_text("extends: mine.yaml")
    with pytest.raises(UserError, match=cause):
        load_config("mine.yaml")
