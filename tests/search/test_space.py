import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetasks.errors import UserError
from facetasks.search.space.proposer import Proposer
from facetasks.search.space.space import load_space
from facetasks.search.space.space_file import parse_yaml

CLEAN = """\
task: gaze
train:
  lr: 5e-4
space:
  model.window_size: {low: 1, high: 3}
  train.weight_decay: [0, 1e-2]
"""


@pytest.fixture
def space(tmp_path):
    def load(text, *overrides):
        (tmp_path / "own.yaml").write_bytes(text.encode())
        return load_space(str(tmp_path / "own.yaml"), overrides)

    return load


def points(space):
    return [configuration.params for configuration in space.grid(1000)]


def proposals(space, count, score=lambda params: 1.0):
    proposer, tried = Proposer(space), []

    def scores():
        return np.array([score(old.params) for old in tried])

    while len(tried) < count and (new := proposer.propose(tried, scores)):
        tried.append(new)
    return tried


def test_defaults_then_yaml_then_overrides(space):
    assert space("task: gaze").base.recipe.train.epochs == 30
    assert space("task: gaze\ntrain: {epochs: 7}").base.recipe.train.epochs == 7
    assert space("task: gaze\ntrain: {epochs: 7}", "train.epochs=3").base.recipe.train.epochs == 3


def test_the_environment_gives_defaults_only(space, monkeypatch):
    monkeypatch.setenv("FACETASKS_DATA", "s3://faces/gaze")
    assert space("task: gaze").run.data == "s3://faces/gaze"
    assert load_space("demo").run.data == "drawn-faces"


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# My sweep\n\n---\n" + CLEAN.replace("5e-4", "0.0005") + "\n\nsearch:\n",
        CLEAN.replace("task: gaze", "Task: Gaze").replace("lr:", "LR:"),
        CLEAN.replace("train:\n  lr:", "train.lr:"),
        CLEAN.replace("model.window_size: {low: 1, high: 3}", "model: {window_size: [1, 2, 3, 3]}"),
    ],
)
def test_a_file_as_people_type_it_gives_the_same_configurations(space, typed):
    assert space(typed).grid(99) == space(CLEAN).grid(99)
    assert len(space(typed).grid(99)) == 6


@pytest.mark.parametrize(
    ("override", "folds", "seeds"),
    [
        ("search.folds=p00,p01", ["p00", "p01"], [0]),
        ("search.folds=[010, no]", ["010", "no"], [0]),
        ("search.seeds=3", [], [0, 1, 2]),
        ("search.seeds=[3]", [], [3]),
        ("search.seeds=4,2", [], [4, 2]),
    ],
)
def test_lists_on_the_command_line(override, folds, seeds):
    search = load_space("demo", [override]).run.search
    assert (search.folds, search.seeds) == (folds, seeds)


def test_an_override_fixes_a_searched_key(space):
    fixed = space(CLEAN, "model.window_size=5")
    assert fixed.keys == ["train.weight_decay"]
    assert {configuration.recipe.model.window_size for configuration in fixed.grid(99)} == {5}


def test_an_id_depends_on_the_settings_alone(space):
    alone = space("task: gaze", "model.window_size=3", "train.weight_decay=0.0", "train.backbone_lr=5e-4", "name=x")
    assert alone.base.id in [configuration.id for configuration in space(CLEAN).grid(99)]
    assert alone.base.id != space("task: gaze").base.id


def test_subsets_and_the_control():
    landmarks = load_space("landmarks", ["train.lr=1e-3", "train.backbone_lr=1e-3"])
    assert len(points(landmarks)) == Proposer(landmarks).limit == 16
    assert [control.params for control in landmarks.controls] == [{"model.tcam.stages": []}]
    assert load_space("landmarks", ["model.tcam.stages=[2]"]).controls == []


def test_a_conditional_key_applies_only_where_it_says(space):
    conditional = space(
        "task: gaze\nspace:\n"
        "  train.warmup: {choices: [0.1, 0.2], when: {train.schedule: cosine}}\n"
        "  train.schedule: [cosine, constant]"
    )
    assert points(conditional) == [
        {"train.schedule": "cosine", "train.warmup": 0.1},
        {"train.schedule": "cosine", "train.warmup": 0.2},
        {"train.schedule": "constant"},
    ]


def test_windows_that_are_one_network_are_one_configuration_and_the_user_is_told(space, caplog):
    small = space("task: gaze\nspace: {model.window_size: {low: 1, high: 7}}", "model.image_size=96")
    assert [point["model.window_size"] for point in points(small)] == [1, 2, 3]
    assert "model.window_size=7 is the same network as 3" in caplog.text


def test_a_proposal_is_named_by_the_window_that_it_trains():
    small = load_space("gaze", ["model.image_size=64"])
    tried = proposals(small, 12)
    assert [c.params["model.window_size"] for c in tried] == [c.recipe.model.window_size for c in tried]
    assert all(small.recognise(c.params) == c for c in tried)


def test_optuna_never_repeats_itself_and_stays_in_the_space():
    narrow = load_space("demo", ["search.max_configs=7"])
    assert not Proposer(narrow).enumerated
    assert sorted(c.id for c in proposals(narrow, 99)) == sorted(c.id for c in narrow.grid(99))


def test_optuna_moves_towards_good_scores():
    landmarks = load_space("landmarks")
    tried = proposals(
        landmarks, 40, lambda params: params["train.lr"] * 1e3 + 3 * (2 not in params["model.tcam.stages"])
    )
    assert all(landmarks.recognise(configuration.params) == configuration for configuration in tried)
    late = [configuration.params for configuration in tried[-15:]]
    assert sum(2 in params["model.tcam.stages"] for params in late) >= 11
    assert sum(params["train.lr"] < 7.7e-4 for params in late) >= 11  # the middle of its log range


def test_a_huge_grid_is_not_expanded(space):
    huge = space("task: gaze\nspace: {train.epochs: {low: 1, high: 1000000000000}, train.lr: [1, 2]}")
    assert (Proposer(huge).limit, Proposer(huge).enumerated) == (30, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "no setting train.epoch. Did you mean train.epochs"),
        ("lr: 1", "train.lr"),
        ("train: {lr: fast}", "train.lr=fast"),
        ("train: {lr: .nan}", "train.lr"),
        ("train: {lr: 1}\ntrain: {epochs: 2}", "own.yaml:3: train is given twice"),
        ("train: {lr: 1}\ntrain.lr: 2", "train.lr is given twice"),
        ("train: [", "own.yaml:2: not valid YAML"),
        ("name: ../up", "one folder"),
        ("model: {image_size: 100}", "multiple of 32"),
        ("resources: {workers: 2, gpus: 0.5}", "cannot share a GPU"),
        ("space: {model.windowsize: [1]}", "Did you mean model.window_size"),
        ("space: {model.window_size: {low: 5, high: 2}}", r"model.window_size: low \(5\) is above high \(2\)"),
        ("space: {model.window_size: [0, 1]}", "model.window_size=0"),
        ("space: {model.window_size: []}", "at least one choice"),
        ("space: {model.image_size: {low: 64, high: 128}}", "multiple of 32"),
        ("space: {train.warmup: {low: 0, high: 0.5, log: true}}", "above 0"),
        ("space: {train.lr: {min: 1, max: 2}}", "no option min"),
        ("space: {train.lr: {subsets: [1]}}", "train.lr"),
        ("space: {model.name: {low: swint-ge, high: swint-ge}}", "a number"),
        ("space: {search.seeds: [1, 2]}", "cannot be searched"),
        ("space: {train.lr: {choices: [1], when: {train.lr: 1}}}", "circle"),
        ("controls: [{model.nme: x}]", "controls"),
        (
            "a: &a [x, x, x, x, x, x, x, x]\n"
            + "".join(f"{n}: &{n} [{f'*{p}, ' * 9}]\n" for p, n in zip("abcdefg", "bcdefgh", strict=True)),
            "expands",
        ),
        ("a: &a [*a]", "expands"),
        pytest.param("a: " + "[" * 50_000, "expands", id="deep"),
        pytest.param("#" * 300_000, "limit", id="large"),
    ],
)
def test_a_mistake_is_named(space, text, message):
    with pytest.raises(UserError, match=message):
        space(f"task: gaze\n{text}")


def test_a_tag_is_never_obeyed():
    assert parse_yaml("!!python/object/apply:os.getcwd []", "") == []


KEYS = ["train.lr", "model.tcam.stages", "search.seeds", "search.folds", "name", "task", "controls", "train", "data"]
WORDS = ["low", "high", "log", "step", "when", "choices", "subsets", "train.epochs", "1", "2", "0", "none", ""]
values = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3).map(
            lambda d: "{" + ", ".join(f"{k}: {v}" for k, v in d.items()) + "}"
        )
    ),
    max_leaves=6,
)


@given(st.lists(st.tuples(st.sampled_from(["", "space."]), st.sampled_from(KEYS), values), min_size=12, max_size=12))
def test_any_override_gives_a_space_or_a_user_error(overrides):
    for prefix, key, value in overrides:
        try:
            assert load_space("landmarks", [f"{prefix}{key}={value}"]).extremes()
        except UserError as error:
            assert str(error)
