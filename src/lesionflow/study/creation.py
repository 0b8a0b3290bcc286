"""Making a study."""

import shutil
import subprocess
from pathlib import Path

from lesionflow.errors import UserError
from lesionflow.study.layout import Layout

TEMPLATES = Path(__file__).parent / "templates"
FILES = {
    ".dvc/.gitignore": "dvc-gitignore",
    ".dvc/config": "dvc-config",
    ".dvcignore": "dvcignore",
    ".gitignore": "gitignore",
    "cohort/README.md": "cohort.md",
    "data/README.md": "data.md",
    "dvc.yaml": "dvc.yaml",
    "params.yaml": "params.yaml",
}


def _git(root: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True)


def create_study(root: Path) -> Layout:
    """Overwrites nothing. The first commit is there because `dvc exp run` needs one."""
    if not shutil.which("git"):
        raise UserError("A study needs git, which is not on the PATH. Install git.")
    layout = Layout(root)
    taken = [
        name for name in (*FILES, ".dvc") if (root / name).exists() and not name.endswith("ignore")
    ]
    if taken or root.is_file():
        what = f"already has {taken[-1]}" if taken else "is a file"
        raise UserError(f"{root} {what}. Choose a new folder for the study.")
    for name, template in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("ab") as stream:
            stream.write(b"\n" * bool(stream.tell()) + (TEMPLATES / template).read_bytes())
    if (root / ".git").exists():
        return layout  # the user's own history is theirs to commit to
    known = all(_git(root, "config", key).stdout for key in ("user.name", "user.email"))
    author = (
        [] if known else ["-c", "user.name=lesionflow", "-c", "user.email=lesionflow@localhost"]
    )
    commit = [*author, "-c", "commit.gpgsign=false", "commit", "-nm", "Start the study"]
    for arguments in (["init"], ["add", "--force", *FILES], commit):
        if (done := _git(root, *arguments)).returncode:
            raise UserError(f"git failed in {root}: {done.stderr.strip()}")
    return layout
