import pytest

import vidprep
from vidprep.profiles import load_recipe, revisions
from vidprep.recipe import Recipe


def test_the_profiles_hashes_never_change():
    """Stored corpora hold them, so a change here makes every one of those look stale."""
    assert {name: load_recipe(name).digest for name in revisions()} == {
        "action@1": "02ff5c3068016758",
        "clip4clip@1": "44136fa355b3678a",
        "compact@1": "505247e49f659410",
        "vlm@1": "635af219071a4c9f",
        "generation@1": "50206ece1b17898d",
        "qwen2.5-vl@1": "da72cbca8835537d",
        "qwen3-vl@1": "54cef5f1b17c09e5",
        "action@2": "17e335b1cf5beb97",
        "action@3": "4f3ff9eaf28956ba",
        "clip4clip@2": "8ddb253966da637a",
        "compact@2": "b98f9e9cd61383e2",
        "faithful@1": "4869cfe15f373090",
        "fastest@1": "68611a4c6713de8d",
        "vlm@2": "f5c208b5269b0e8d",
        "qwen2.5-vl@2": "7fd1d990cd84cba8",
        "qwen2.5-vl-hf@1": "0fe9cf0040bafbf8",
        "qwen3-vl@2": "35afbfbe241e59fb",
        "qwen3-vl-hf@1": "99b51c188892e739",
        "smolvlm2@1": "1a1ec52f12f5498a",
    }


def test_the_automatic_preset_follows_the_gop():
    recipes = Recipe(), Recipe(gop=16), Recipe(preset="slow")
    assert [recipe.x264_preset for recipe in recipes] == ["ultrafast", "veryfast", "slow"]


def test_a_flag_beats_the_profile():
    recipe = load_recipe("vlm", size=448, fps="1.0")
    assert (recipe.size, recipe.max_pixels, recipe.fps, recipe.multiple) == (448, None, 1, 28)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", revisions())
def test_a_written_profile_reads_back(tmp_path, name, encoding):
    (tmp_path / "p.toml").write_text(load_recipe(name).as_toml(), encoding, newline="\r\n")
    assert load_recipe(tmp_path / "p.toml") == load_recipe(name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sise = 2", "unknown recipe key 'sise'.*did you mean 'size'"),
        ("", "is empty"),
        ("format = 2", "format 2"),
        ("size = ", "cannot read the profile"),
        ('crop = "yes"', "crop must be a boolean, true or false"),
    ],
)
def test_a_bad_profile_names_its_fault(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(vidprep.UsageError, match=message):
        load_recipe(tmp_path / "p.toml")
