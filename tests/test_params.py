import runpy
import shutil
from pathlib import Path

import pytest

from lesionflow import Study, UserError
from lesionflow.study import code
from lesionflow.study.creation import FILES, TEMPLATES
from lesionflow.study.params_file import ParamsFile
from lesionflow.study.stamps import stages_of, stamp_of
from support import new_study, write_cases

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture
def file(tmp_path):
    params = ParamsFile(Path(shutil.copy(TEMPLATES / "params.yaml", tmp_path)))
    params.include_recipe("fusion")
    return params


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        (
            "train.sensitivty=0.8",
            "recipes.fusion.train: unknown key 'sensitivty'. Did you mean 'sensitivity'",
        ),
        ("train.sensitivity=90", "recipes.fusion.train.sensitivity: .* 1, but found 90"),
        ("train.model.c=2", "recipes.fusion.train.model: unknown key 'c'.*Choices: C,"),
        ("train.model=late-fuson", "Did you mean 'late-fusion'"),
        ("select=[pca, {components: 3}]", "select.1: expected a method's name"),
        ("extract.close.views=[clos]", "unknown view 'clos'. Did you mean 'close'"),
        ("train.model=my_models.py", "a file and a name, as in my_models.py:Net"),
        ("transform.close.then=[denose]", "Did you mean 'denoise'"),
        ("transform.close.outline=false", "needs `outline: true` in transform.close"),
        ("select=[pca, pool-patches]", "pool-patches must come first"),
        ("train.adapt=batch-norm", "batch-norm cannot adapt late-fusion"),
        ("train.adapt=coral", "adapt.site must name an external source"),
        ("extract={}", "needs features"),
        ("trian.seed=1", "unknown key 'trian'. Did you mean 'train'"),
        ("merge.task=3-class", "Did you mean 'three-class'"),
        ("merge.task={a: x, b: y}", "set `positive`"),
        ("merge.splits.folds=many", "valid integer.* but found 'many'"),
        ("recipes.fuson.train.seed=1", "Did you mean 'fusion'"),
        ("format=2", "Upgrade"),
        ("train.seed", "KEY=VALUE"),
        ("train.seed.x=1", "seed is 0"),
        ("train.seed=[1", "not valid YAML"),
    ],
)
def test_mistakes_are_named_and_nothing_is_saved(file, assignment, message, tmp_path):
    with pytest.raises(UserError, match=message):
        file.set(assignment, ["fusion"])
        file.save()
    assert (tmp_path / "params.yaml").read_text() == (TEMPLATES / "params.yaml").read_text()


def test_edits_keep_comments_and_read_as_yaml_1_2(file, tmp_path):
    for assignment in (
        "train.model.C=1e-3",
        "select=[pca]",
        "select.0.components=3",
        "report.title=no",
    ):
        file.set(assignment, ["fusion"])
    params = file.save()
    assert params.recipes["fusion"].train.model.C == 0.001
    assert params.recipes["fusion"].select[1].components == 3
    assert params.report.title == "no"
    assert "# `lesionflow add PATH`" in (tmp_path / "params.yaml").read_text()


def test_the_checkout_is_a_study_as_init_writes_one(tmp_path):
    Study.init(tmp_path)
    for name in set(FILES) - {"params.yaml"}:  # the one that using the checkout changes
        assert (CHECKOUT / name).read_text().startswith((tmp_path / name).read_text())
    with pytest.raises(UserError, match="already has"):
        Study.init(tmp_path)


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("methods.networks.tiny_net", {"train@tiny-net"}),
        ("methods.features._timm", {"extract@fusion"}),
        ("cohort.duplicates", {"merge"}),
        ("datasets.dicom", {"ingest@home"}),
        ("datasets.readers.mias", set()),
    ],
)
def test_editing_code_makes_stale_only_what_uses_it(module, expected, tmp_path, monkeypatch):
    layout = new_study(tmp_path / "s", home=write_cases(tmp_path / "home", [0])).layout
    file = ParamsFile(layout.params)
    for name in ("fusion", "tiny-net"):
        file.include_recipe(name)
    params, read = file.save(), code._read
    before = {stage: stamp_of(stage, layout, params) for stage in stages_of(params)}

    def edited(name):
        return ("edited", read(name)[1]) if name == f"lesionflow.{module}" else read(name)

    monkeypatch.setattr(code, "_read", edited)
    assert {s for s, stamp in before.items() if stamp_of(s, layout, params) != stamp} == expected


def test_the_params_reference_is_current_and_its_example_is_valid(file):
    page = runpy.run_path(str(CHECKOUT / "docs/params.py"))["page"]()
    assert (CHECKOUT / "docs/params.md").read_text() == page
    file.set(page.split("```")[1].replace("yaml\nrecipes:", "recipes="), [])
    assert file.save().recipes["mine"].select[1].components == 20


def test_a_new_outlined_recipe_takes_the_detector_only_where_the_task_has_normal_images(file):
    file.include_recipe("deep-stack")
    assert file.without_outlines(["deep-stack"]) == []
    file.set("merge.task=three-class", [])
    assert file.without_outlines(["deep-stack"]) == ["deep-stack"]
    with pytest.raises(UserError, match=r"recipes\.fusion\.mask: .* Set mask=zoom-net"):
        file.check()
    file.set("mask=none", ["fusion"])
    assert file.check().recipes["deep-stack"].mask.method == "zoom-net"


def test_stamps_find_every_import_that_a_whole_parse_does():
    for path in [*(CHECKOUT / "src").rglob("*.py"), *(CHECKOUT / "stages").glob("*.py")]:
        name = ".".join(path.relative_to(CHECKOUT).with_suffix("").parts[1:])
        name = f"lesionflow.stages.{name}" if "stages" in path.parts[-2:] else name
        assert code._read(name)[1] == code._imports(path.read_text(), name), name
