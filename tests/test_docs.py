"""The docs' Python and TOML examples run, their links lead somewhere, and what is made from the code is fresh."""

import re
import runpy
from dataclasses import replace
from importlib import import_module

import msgspec
import numpy as np
import pytest
import soundfile
import torch

from benchmarks import ctc
from emg2speech import mel
from emg2speech.preprocessing import InputSpec
from emg2speech_engines.onnx_runtime_cuda import swap_command
from emg2speech_export import cli
from emg2speech_export.checkpoints.settings import configured
from emg2speech_training.recipes import load_recipe
from tests.support import HELLO, ROOT, small_checkpoint, succeeds

PAGES = {
    str(path.relative_to(ROOT)): path
    for path in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md")))
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page, tmp_path, monkeypatch, request):
    if "mamba_ssm" in "".join(blocks(page, "python")):
        request.getfixturevalue("mamba_ssm")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_example_of_a_users_own_module(mamba_ssm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    code, rig, command, table = (blocks("docs/exporting.md", kind)[0] for kind in ("python", "toml", "sh", "text"))
    (tmp_path / "model.py").write_text(code)
    (tmp_path / "rig.toml").write_text(rig)
    torch.save(import_module("model").Samba(32).state_dict(), "best.pt")
    log = succeeds(cli.main, *command.removesuffix("--target rtx4090\n").split()[1:]).stderr
    assert table in log
    assert "Streams: yes" in log


def test_toml_examples_and_the_swap_command(tmp_path):
    (tmp_path / "settings.toml").write_text(blocks("docs/exporting.md", "toml")[1])
    assert configured(small_checkpoint(), tmp_path / "settings.toml").input.mains_hz == 50
    (tmp_path / "recipe.toml").write_text(*blocks("docs/training.md", "toml"))
    assert load_recipe(str(tmp_path / "recipe.toml")).model.causal
    recipe, raw = blocks("docs/ctc.md", "toml")
    (tmp_path / "recipe.toml").write_text(recipe)
    load_recipe(str(tmp_path / "recipe.toml")).preprocessing.check(InputSpec(channels=6, sample_rate_hz=600))
    (tmp_path / "settings.toml").write_text(raw)
    published = replace(ctc.unit_model(), input=InputSpec(channels=31, sample_rate_hz=5000))
    published = replace(published, preprocessing=msgspec.structs.replace(published.preprocessing, filters=()))
    assert configured(published, tmp_path / "settings.toml").preprocessing == ctc.unit_model().preprocessing
    assert f"{swap_command()}\n" in blocks("docs/tensorrt.md", "sh")


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES["README.md"].read_text("utf-8"), re.M))
    assert linked == PAGES.keys() - {"README.md"}


def test_the_recipe_keys_are_those_of_the_code(tmp_path):
    made = runpy.run_path(str(ROOT / "docs/make_recipes.py"))["page"]()
    assert PAGES["docs/recipes.md"].read_text("utf-8") == made, "Run: python docs/make_recipes.py"
    (tmp_path / "recipe.toml").write_text(*blocks("docs/recipes.md", "toml"))
    assert load_recipe(str(tmp_path / "recipe.toml")).model.dropout == 0.1


def test_the_sample_is_what_the_demo_says(demo):
    sample, _ = soundfile.read(ROOT / "docs/hello.flac", dtype="float32")
    stored, spoken = (mel.log_mel(each) for each in (sample, demo.synthesize(HELLO).samples))
    assert np.abs(stored - spoken).mean() < 0.1, "Make it again, as CONTRIBUTING.md shows."


def test_the_architecture_page_names_what_there_is():
    for package, *lines in (part.splitlines() for part in blocks("docs/architecture.md", "text")[0].split("\n\n")):
        named = {name.rstrip("/") for line in lines for name in re.findall(r"\w+(?:\.py|/)", line)}
        found = {
            path.name
            for path in (ROOT / package.split()[0]).iterdir()
            if path.suffix == ".py" or (path / "__init__.py").exists()
        }
        assert named == found - {"__init__.py"}
        assert sum(name.endswith(".py") for name in found) <= 14
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", PAGES["docs/architecture.md"].read_text("utf-8")):
        assert (ROOT / path).is_file()
