"""Progress bars for a terminal or a notebook."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from asrtrain.base.logs import progress

log = logging.getLogger(__name__)


def batch_bar(batches: Iterable[Any] | None, title: str, **bar_options: Any) -> Any:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel") or not log.isEnabledFor(logging.INFO):
        return progress(batches, title, "batches", **bar_options)
    # A notebook is no terminal, and yet wants bars: widgets, where it has them.
    from tqdm.auto import tqdm

    return tqdm(batches, desc=title, unit=" batches", leave=False, **bar_options)
