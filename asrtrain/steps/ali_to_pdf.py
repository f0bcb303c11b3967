"""ali-to-pdf: an alignment dir as a table of pdf ids."""

import logging
from pathlib import Path

from asrtrain.base.errors import counted
from asrtrain.base.options import NoOptions
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tables.writing import TableWriter

log = logging.getLogger(__name__)


@Step
def ali_to_pdf(ali: Path, wspecifier: str, options: NoOptions) -> None:
    """Write the pdf id of each aligned frame.

    ALI is an alignment dir of asrtrain's or of Kaldi's. WSPECIFIER names the table to write, such
    as ark:pdfs.ark, or ark,t:- for text on standard output.
    """
    alignments, count = AlignmentDir(ali), 0
    with TableWriter(wspecifier, INT_VECTOR) as writer:
        for key, pdfs in alignments.pdfs():
            writer.write(key, pdfs)
            count += 1
    log.info("Wrote the pdf ids of %s.", counted(count, "utterance"))
