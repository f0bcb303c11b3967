"""report: one HTML page about training runs and their decodes."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.options import option
from asrtrain.base.own_files import OwnFiles
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportOptions:
    """The page."""

    output: Path = option(Path("report.html"), "the file to write")
    title: str = option("asrtrain report", "its heading")
    worst_utterances: int = option(5, "how many to show for each decode", at_least=0, at_most=1000)
    embed_audio: bool = option(True, "put their audio in the page, up to 4 minutes of it")


@Step
def report(exp: list[Path], options: ReportOptions) -> None:
    """Write one self-contained HTML page that shows and compares experiments.

    EXP  directories of networks, finished or not, or of GMMs; each EXP/decode* that score --details
         has written into, or into a folder of, adds its errors
    """
    from asrtrain.reporting.experiments import read_experiment
    from asrtrain.reporting.page import page

    paths = [Path(os.path.abspath(folder)) for folder in exp]  # noqa: PTH100 (a symlink keeps its name)
    common = os.path.commonpath([path.parent for path in paths])
    experiments = [
        read_experiment(given, str(path.relative_to(common)), options.worst_utterances)
        for path, given in dict(zip(paths, exp, strict=True)).items()
    ]
    html = page(options.title, experiments, options.embed_audio)
    OwnFiles(options.output.parent).write_lines(options.output, [html])
    log.info("Wrote %s.", options.output)
