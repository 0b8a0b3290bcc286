"""Which code a module really runs: the package's modules that it imports, and library versions."""

import ast
import functools
import importlib.metadata
import importlib.util
import re
import sys
from pathlib import Path

from lesionflow.digests import digest

_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "huggingface_hub": "timm",  # it only fetches timm's weights
    "imblearn": "imbalanced-learn",
    "pywt": "pywavelets",
    "ruamel": "ruamel.yaml",
    "sklearn": "scikit-learn",
    "xgboost": "xgboost" if sys.platform == "darwin" else "xgboost-cpu",
}
# These carry work out or report on it, and have no say in its result.
_BYSTANDERS = {
    f"lesionflow.{name}" for name in ("stages._runner", "progress", "hardware", "cluster")
}
# In the package's own files, which are formatted. Parsing them whole takes ten times as long.
_IMPORT = re.compile(r"^ *((?:from [\w.]+ )?import (?:\([^)]*\)|.+))", re.MULTILINE)


@functools.cache
def _folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def source_of(module: str) -> Path | None:
    # In a checkout, the stages do not lie inside the library's folder.
    package = "lesionflow.stages" if module.startswith("lesionflow.stages") else "lesionflow"
    stem = _folder(package).joinpath(*module.removeprefix(package).split("."))
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


def _imports(text: str | bytes, module: str) -> frozenset[str]:
    """Everything that a module imports, inside functions too."""
    imported = set()
    pending: list[ast.AST] = [ast.parse(text)]
    for node in pending:
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = module.split(".")[: -node.level] if node.level else []
            origin = ".".join([*base, *filter(None, [node.module])])
            imported |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
        else:
            pending += (one for one in ast.iter_child_nodes(node) if not isinstance(one, ast.expr))
    return frozenset(imported)


@functools.cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    path = source_of(module)
    if path is None:
        return "", frozenset()
    text = path.read_text("utf-8")
    return digest(text), _imports("\n".join(_IMPORT.findall(text)), module)


def forget_sources() -> None:
    """So that the next hashes are of the files as they then are."""
    _read.cache_clear()


def users_code(file: Path) -> dict[str, str]:
    """As `code_of`, for a user's module: those in its folder that it imports, and libraries."""
    found: dict[str, str] = {}
    pending = [(file.stem, file)]
    for module, path in pending:
        found[f"import {module}"] = digest(text := path.read_bytes())
        try:
            imported = _imports(text, module)
        except (SyntaxError, ValueError):  # which running it will report
            continue
        names = {name.rsplit(".", n)[0] for name in imported for n in range(name.count(".") + 1)}
        for name in sorted(names - sys.stdlib_module_names - {""}):
            stem = file.parent.joinpath(*name.split("."))
            homes = {name: stem.with_suffix(".py"), f"{name}.__init__": stem / "__init__.py"}
            local = [one for one in homes.items() if one[1].is_file()]
            pending += [one for one in local if one not in pending]
            if not local and "." not in name:
                found[name] = library_version(_DISTRIBUTIONS.get(name, name))
    return found


@functools.cache
def library_version(name: str) -> str:
    """Without a local tag such as +cpu, since the device is not a param."""
    try:
        return importlib.metadata.version(name).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def code_of(*modules: str) -> dict[str, str]:
    """Each module reached, with its hash, and each library reached, with its version."""
    found: dict[str, str] = {}
    pending, seen = list(modules), {"lesionflow", *_BYSTANDERS}
    for module in pending:
        if module in seen:
            continue
        seen.add(module)
        top = module.partition(".")[0]
        if top == "lesionflow":
            content, imported = _read(module)
            found |= {module: content} if content else {}
            pending += imported
        elif top not in sys.stdlib_module_names:
            name = _DISTRIBUTIONS.get(top, top)
            found[name.removesuffix("-cpu")] = library_version(name)  # the same on a Mac
    return dict(sorted(found.items()))


def libraries_of(*modules: str) -> dict[str, str]:
    return {name: own for name, own in code_of(*modules).items() if "lesionflow" not in name}
