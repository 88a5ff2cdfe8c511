import pytest

from evalkit import InputError
from evalkit.cli.parsing import option_value, option_values
from evalkit.options import Options
from evalkit.system import Settings, SystemFile

GMM = {"features": "mfcc", "ubm": "gmm", "backend": "map", "scorer": "llr"}
VECTORS = {"features": "mfcc", "backend": "glds", "scorer": "cosine", "transforms": ["nap", "lda"]}


def chain(table, tags=(), **settings):
    return SystemFile.load(table).configure(tags, Settings(settings)).chains[0]


def test_tags_merge_options_and_replace_other_components():
    when = {"a": {"ubm": {"iterations": 3}}, "b": {"ubm": "vq", "scorer": "mse"}, "c": {"normalizer": "none"}}
    table = GMM | {"ubm": {"use": "gmm", "components": 64}, "normalizer": "z-norm", "when": when}
    assert (chain(table).ubm.iterations, chain(table).normalizer.name) == (10, "z-norm")
    assert (chain(table, ["a"]).ubm.iterations, chain(table, ["a"]).ubm.components) == (3, 64)
    assert (chain(table, ["b"]).ubm.name, chain(table, ["b"]).ubm.components) == ("vq", 512)
    assert chain(table, ["c"]).normalizer is None
    assert chain(table, ["a"], **{"ubm.iterations": 7}).ubm.iterations == 7


@pytest.mark.parametrize(
    ("key", "ranks"), [("transforms.rank", [3, 3]), ("transforms.1.rank", ["auto", 3]), ("nap.rank", [3, "auto"])]
)
def test_a_transform_is_set_by_kind_place_or_name(key, ranks):
    assert [transform.rank for transform in chain(VECTORS, **{key: 3}).transforms] == ranks


def test_none_unsets_only_what_can_be_unset():
    settings = {"features.normalize": "none", "ubm.early_frames": "none", "background.minutes": "none"}
    found = chain(GMM | {"background": {"minutes": 5}}, **settings)
    assert (found.features.normalize, found.ubm.early_frames, found.background.minutes) == ("none", None, None)
    assert chain(VECTORS, transforms="none").transforms == ()


type Limit = int | None


def test_none_unsets_an_option_whose_type_has_a_name():
    class Limited(Options):
        limit: Limit = 5

    assert Limited.parse({"limit": "none"}, "mine").limit is None


def test_settings_never_do_something_else():
    assert chain(GMM | {"ubm": {"use": "gmm", "components": 64}}, ubm="gmm").ubm.components == 64
    with pytest.raises(InputError, match="partition = 'none'"):
        chain(GMM, partition="none")
    with pytest.raises(InputError, match="both change one option"):
        chain(GMM, **{"ubm.components": 8, "gmm.components": 16})


def test_a_setting_that_no_system_has_is_refused(tiny):
    with pytest.raises(InputError, match=r"no system of this run has the option 'ubm.compnents'.*'ubm.components'"):
        tiny.run(settings={"ubm.compnents": 8})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ubm": {"use": "gmm", "component": 4}}, r"ubm \(gmm\): unknown key 'component'. Did you mean 'components'"),
        ({"ubm": {"use": "gmm", "components": 10**6}}, "components = 1000000: .* less than or equal to 16384"),
        ({"ubm": "gm"}, "no ubm called 'gm'. Did you mean 'gmm'"),
        ({"ubm": {"components": 4}}, 'say which ubm with use = "NAME"'),
        ({"scorers": "llr"}, "unknown key 'scorers'. Did you mean 'scorer'"),
        ({"when": {"unused": {"scorers": "llr"}}}, "when.unused: unknown key 'scorers'"),
        ({"when": {"unused": {"ubm": {"componets": 4}}}}, "when.unused: ubm .*unknown key 'componets'"),
        ({"background": 5}, "background = 5"),
        ({"scorer": "mse"}, "'mse' cannot score the gmm models of the backend 'map'. Scorers that can: .*llr"),
        ({"ubm": None}, "needs a `ubm`"),
        ({"features": None}, "needs `features`"),
        ({"backend": None}, "needs a `backend`"),
        ({"transforms": ["lda"]}, "transforms need vectors"),
        ({"ubm": "vq", "backend": "jfa"}, "takes a UBM of the form gmm, but 'vq' is a codebook"),
        ({"ubm": "vq", "backend": {"use": "map", "adapt_weights": True}}, "a codebook has no weights"),
        ({"parts": ["jfa"]}, "move `backend` to a part"),
    ],
)
def test_a_wrong_system_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        chain(GMM | change)


def test_parts_are_found_beside_the_file_flattened_and_never_circular(tmp_path):
    (tmp_path / "inner.toml").write_text('parts = ["vq-ubm", "jfa"]')
    (tmp_path / "outer.toml").write_text('parts = ["gmm-ubm", "inner.toml"]')
    system = SystemFile.load(tmp_path / "outer.toml").configure()
    assert [part.name for part in system.chains] == ["gmm-ubm", "vq-ubm", "jfa"]
    (tmp_path / "inner.toml").write_text('parts = ["outer.toml"]')
    with pytest.raises(InputError, match="a part of itself"):
        SystemFile.load(tmp_path / "outer.toml").configure()


def test_inline_parts_go_over_what_they_share():
    parts = ["vq-ubm", {"name": "a"}, {"name": "b", "ubm": {"components": 2}}]
    chains = (
        SystemFile.load({"shared": GMM | {"ubm": {"use": "gmm", "iterations": 3}}, "parts": parts}).configure().chains
    )
    assert [(part.ubm.components, part.ubm.iterations) for part in chains] == [(512, 20), (512, 3), (2, 3)]


def test_paths_start_at_the_file_or_for_a_setting_at_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "systems").mkdir()
    file = tmp_path / "systems" / "stored.toml"
    file.write_text('backend = { use = "stored-vectors", path = "v.npz" }\nscorer = "cosine"')
    monkeypatch.chdir(tmp_path)
    assert chain(file).backend.path == tmp_path / "systems" / "v.npz"
    assert chain(file, **{"backend.path": "w.npz"}).backend.path == tmp_path / "w.npz"


def test_stated_options_rebuild_the_same_system(registry):
    for name in registry.names("system"):
        options = SystemFile.load(name).configure().options()
        assert SystemFile.load(options).configure().options() == options


def test_command_line_values():
    assert list(map(option_value, ["64", "0.5", "true", "none", "all", "a b.npz"])) == [
        64,
        0.5,
        True,
        "none",
        "all",
        "a b.npz",
    ]
    assert option_values("5, 20,all,none") == [5, 20, "all", "none"]
    assert option_values('{use = "nap", rank = 2},lda') == [{"use": "nap", "rank": 2}, "lda"]
