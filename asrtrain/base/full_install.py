"""What to say when an install for recognition alone is asked for more."""

import pkgutil
from typing import Any

from asrtrain.base.errors import UserError

# The dependencies that docs/transcribing.md leaves out of that install.
LEFT_OUT = ("huggingface_hub", "matplotlib", "onnx", "torch", "transformers")


def lack_of_package(error: ModuleNotFoundError, user: str, otherwise: str = "") -> UserError | None:
    """The error to show, if the module is one that such an install lacks."""
    if (package := (error.name or "").partition(".")[0]) not in LEFT_OUT:
        return None
    return UserError(
        f"{user} needs {package}, which is not installed. Install asrtrain again without "
        f"--no-deps{otherwise and f', or {otherwise}'}."
    )


def import_for(name: str, user: str, otherwise: str = "") -> Any:
    """The object `module:name`. `otherwise` is a way to do without what it imports."""
    try:
        return pkgutil.resolve_name(name)
    except ModuleNotFoundError as error:
        raise lack_of_package(error, user, otherwise) or error from None
