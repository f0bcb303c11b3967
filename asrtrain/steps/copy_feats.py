"""copy-feats: a table of matrices in another place or form."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass

from asrtrain.base.errors import UserError
from asrtrain.base.options import option
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import INT, MatrixCodec
from asrtrain.tables.reading import read_table
from asrtrain.tables.specifiers import is_specifier
from asrtrain.tables.streams import open_input, open_output
from asrtrain.tables.writing import TableWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CopyFeatsOptions:
    """Writing."""

    compress: bool = option(False, "compress binary output, at a small loss")
    compression_method: int = option(
        1,
        "1 automatic, 2 speech features, 3 two bytes, 4 16-bit integers, 5 one byte, "
        "6 integers from 0 to 255, 7 values from 0 to 1",
        at_least=1,
        at_most=7,
    )
    write_num_frames: str = option("", "a wspecifier for each matrix's number of rows")
    binary: bool = option(True, "write a lone matrix in binary; for a table, use ark,t: instead")


@Step
def copy_feats(rspecifier: str, wspecifier: str, options: CopyFeatsOptions) -> None:
    """Copy a table of matrices, perhaps changing its form.

    RSPECIFIER is the table to read, such as scp:feats.scp, ark:- or "ark:gunzip -c a.gz |".
    WSPECIFIER is the table to write, such as ark,t:- or ark,scp:a.ark,a.scp. If neither starts
    with ark or scp, they name files that hold a lone matrix.
    """
    codec = MatrixCodec(compression_method=options.compression_method if options.compress else None)
    if is_specifier(rspecifier) or is_specifier(wspecifier):
        _copy_table(rspecifier, wspecifier, codec, options.write_num_frames)
        return
    with open_input(rspecifier) as source:
        try:
            matrix = codec.read(source, rspecifier)
        except UserError as error:
            raise UserError(
                f"{error} To copy a table, put ark: or scp: before each name."
            ) from None
    with open_output(wspecifier) as destination:
        codec.write(destination, matrix, options.binary)


def _copy_table(rspecifier: str, wspecifier: str, codec: MatrixCodec, lengths_to: str) -> None:
    copied = 0
    with ExitStack() as stack:
        writer = stack.enter_context(TableWriter(wspecifier, codec))
        lengths = stack.enter_context(TableWriter(lengths_to, INT)) if lengths_to else None
        for key, matrix in read_table(rspecifier, codec):
            writer.write(key, matrix)
            if lengths is not None:
                lengths.write(key, len(matrix))
            copied += 1
        if not copied:
            raise UserError(f"{rspecifier} holds no matrices. Check what wrote it.")
    log.info("Copied %d matrices.", copied)
