"""The numbered archives that a job array leaves, such as ali.1.gz, and num_jobs beside them."""

import re
from pathlib import Path

from asrtrain.base.errors import UserError


def numbered_archives(directory: Path, stem: str, makers: str) -> list[Path]:
    """STEM.1.gz onwards. `makers` names the commands that write such a directory."""
    count = directory / "num_jobs"
    if not count.is_file():
        raise UserError(f"{directory} lacks num_jobs. Name a directory that {makers} has finished.")
    if not re.fullmatch(rb"[1-9]\d{0,5}", text := count.read_bytes().strip()):
        raise UserError(f"{count} must hold the number of {stem}.J.gz files, such as 4.")
    archives = [directory / f"{stem}.{job}.gz" for job in range(1, int(text) + 1)]
    for archive in archives:
        if not archive.is_file():
            raise UserError(
                f"{archive} is missing, though num_jobs is {len(archives)}. "
                f"Name a directory that {makers} has finished."
            )
    return archives
