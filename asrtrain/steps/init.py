"""init: a copy of a recipe that needs no checkout."""

import re
import shlex
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from asrtrain.base.errors import UserError, first_few, suggest
from asrtrain.base.files import atomic_write
from asrtrain.base.options import NoOptions
from asrtrain.steps.step import Step

_CHECKOUT_ONLY = {"constraints.txt", "run_tests.sh"}


@Step
def init(recipe: str, directory: Path, options: NoOptions) -> str:
    """Copy a recipe, with its conf and utils, to a folder of your own.

    RECIPE     demo, an4 or custom
    DIRECTORY  made if it is missing; DIRECTORY/run.sh then runs the recipe

    No file is ever overwritten: if one is in the way, nothing is copied.
    """
    files = _recipe_files(recipe)
    if conflicts := [name for name in files if _would_overwrite(directory / name, files[name])]:
        raise UserError(
            f"{directory} already has {first_few(conflicts)}, with other content. "
            "Nothing was copied. Name another folder."
        )
    for name, content in files.items():
        if not (path := directory / name).exists():
            with atomic_write(path) as stream:
                stream.write(content)
            if content.startswith(b"#!"):  # executable by whoever may read it
                path.chmod((mode := path.stat().st_mode) | (mode & 0o444) >> 2)
    script = shlex.quote(f"{directory}/run.sh")
    return f"Copied the {recipe} recipe. Run {script}, or see {script} --help."


def _recipe_files(recipe: str) -> dict[str, bytes]:
    """The content of the copy, by relative path."""
    package = Path(__file__).parents[1]
    root = package / "bundled" if (package / "bundled").is_dir() else package.parent
    known = sorted(script.parent.name for script in root.glob("recipes/*/run.sh"))
    if recipe not in known:
        raise UserError(
            f"There is no recipe {recipe!r}.{suggest(recipe, known)} "
            f"The recipes are {', '.join(known)}."
        )
    own = root / "recipes" / recipe
    files = dict(_read(root, "conf", "utils")) | dict(_read(own, "conf", "local"))
    files["run.sh"] = _assign((own / "run.sh").read_bytes(), "root", "$recipe")
    programs = shlex.quote(sysconfig.get_path("scripts"))
    files["utils/path.sh"] = _assign(files["utils/path.sh"], "installed_in", programs)
    return files


def _read(root: Path, *folders: str) -> Iterator[tuple[str, bytes]]:
    for folder in folders:
        for path in sorted(root.glob(f"{folder}/**/*")):
            if path.is_file() and path.suffix != ".pyc" and path.name not in _CHECKOUT_ONLY:
                yield path.relative_to(root).as_posix(), path.read_bytes()


def _assign(script: bytes, variable: str, value: str) -> bytes:
    """The shell script with a new value in its assignment to the variable."""
    line = f"{variable}={value}".encode(errors="surrogateescape")
    return re.sub(f"(?m)^{variable}=.*$".encode(), lambda _: line, script, count=1)


def _would_overwrite(path: Path, content: bytes) -> bool:
    if path.is_file():
        return path.read_bytes() != content
    return path.exists() or path.is_symlink()
