from pathlib import Path

import pytest
from ruamel.yaml import YAML

from lesionflow.errors import UserError
from lesionflow.study.creation import TEMPLATES
from lesionflow.study.migration import migrate_pipeline

OLD = (Path(__file__).parent / "dvc-format-1.yaml").read_text()
NEW = (TEMPLATES / "dvc.yaml").read_text()
OWN = "\n  # Mine\n  notify:\n      cmd:   'echo é'   # loud\n      deps: [results/report.html]\n"


def migrated(tmp_path, text):
    path = tmp_path / "dvc.yaml"
    path.write_bytes(text.encode())
    assert migrate_pipeline(path)
    assert not migrate_pipeline(path)
    return path.read_bytes().decode()


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: text + OWN,
        lambda text: text.replace("\n  report:", f"{OWN}\n  # Keep this\n  report:"),
        lambda text: text.replace("/confusion.png\n", "/confusion.png  # mine\n"),
        lambda text: text.replace("- results/${key}/roc.png", "- a.png\n        - b.png"),
        lambda text: text.replace("\n", "\r\n"),
    ],
    ids=["untouched", "last stage", "middle stage", "comment", "own entries", "windows"],
)
def test_format_1_becomes_the_template_with_the_users_edits(tmp_path, edit):
    assert migrated(tmp_path, edit(OLD)) == edit(NEW)


@pytest.mark.parametrize("flow", [False, True, None])
def test_a_file_that_a_yaml_writer_has_restyled_gains_the_same_entries(tmp_path, flow):
    def entries(text):
        stages = yaml.load(text)["stages"]
        return [
            {key: sorted(map(str, own)) for key, own in stage.items()}
            for stage in (stages["validate"]["do"], stages["explain"]["do"], stages["report"])
        ]

    yaml = YAML(typ="safe")
    yaml.default_flow_style = flow
    yaml.dump(yaml.load(OLD), tmp_path / "restyled")
    assert entries(migrated(tmp_path, (tmp_path / "restyled").read_text())) == entries(NEW)


def test_a_file_that_lost_its_first_line_gains_nothing_twice(tmp_path):
    rest = NEW.partition("\n")[2]
    assert migrated(tmp_path, rest) == f"# lesionflow pipeline, format 2\n{rest}"


@pytest.mark.parametrize(
    ("text", "message"),
    [(NEW.replace("format 2", "format 3"), "Upgrade lesionflow"), (f"{OLD}]", "not valid YAML")],
    ids=["newer", "broken"],
)
def test_a_newer_or_broken_file_is_refused_and_left_alone(tmp_path, text, message):
    (tmp_path / "dvc.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        migrate_pipeline(tmp_path / "dvc.yaml")
    assert (tmp_path / "dvc.yaml").read_text() == text
