"""Kaldi's compressed matrices.

CM2 and CM3 spread 16-bit or 8-bit codes evenly over one range. CM, made for speech features, has
8-bit codes on three straight pieces between the quartiles of each column.
"""

import struct

import numpy as np

from asrtrain.base.compiled import kernel, vector_kernel
from asrtrain.base.errors import UserError

_EVEN_CODES: dict[str, np.dtype] = {"CM2": np.dtype("<u2"), "CM3": np.dtype("u1")}
_TAG_OF_METHOD = {2: "CM", 3: "CM2", 4: "CM2", 5: "CM3", 6: "CM3", 7: "CM3"}
_FIXED_RANGE_OF_METHOD = {4: (-32768.0, 65535.0), 6: (0.0, 255.0), 7: (0.0, 1.0)}
_QUARTILE_CODES = (0, 64, 192, 255)
_TOP_16_BIT_CODE = 65535


def payload_size(tag: str, rows: int, columns: int) -> int:
    if tag == "CM":
        return columns * (8 + rows)
    return rows * columns * _EVEN_CODES[tag].itemsize


def expand(
    tag: str, value_range: tuple[float, float], shape: tuple[int, ...], payload: bytes
) -> np.ndarray:
    rows, columns = shape
    if tag != "CM":
        return _even_values(np.frombuffer(payload, _EVEN_CODES[tag]), *value_range).reshape(shape)
    quartiles = _even_values(np.frombuffer(payload, "<u2", 4 * columns), *value_range)
    codes = np.frombuffer(payload, np.uint8, offset=8 * columns).reshape(columns, rows)
    return _expand_columns(codes, quartiles.reshape(columns, 4))


def compress(matrix: np.ndarray, method: int) -> bytes:
    """The record of a matrix that is not empty, from its tag onwards. Methods are Kaldi's."""
    matrix = np.ascontiguousarray(matrix, np.float32)
    low, high = float(matrix.min()), float(matrix.max())
    if not high - low <= float(np.finfo(np.float32).max):
        raise UserError("A matrix with NaN or infinity cannot be compressed. Write it plain.")
    tag = _TAG_OF_METHOD.get(method, "CM" if len(matrix) > 8 else "CM2")
    low, span = _FIXED_RANGE_OF_METHOD.get(method, (low, high - low or 1 + abs(low)))
    header = f"{tag} ".encode() + struct.pack("<ffii", low, span, *matrix.shape)
    if tag != "CM":
        return header + _even_codes(matrix, low, span, _EVEN_CODES[tag]).tobytes()
    columns = np.ascontiguousarray(matrix.T)
    quartiles = _quartile_codes(columns, low, span)
    codes = _compress_columns(columns, _even_values(quartiles, low, span))
    return header + quartiles.tobytes() + codes.tobytes()


def _even_values(codes: np.ndarray, low: float, span: float) -> np.ndarray:
    with np.errstate(all="ignore"):  # a damaged header gives NaNs, which callers refuse
        return np.float32(low) + np.float32(span / np.iinfo(codes.dtype).max) * codes


def _even_codes(values: np.ndarray, low: float, span: float, dtype: np.dtype) -> np.ndarray:
    position = np.clip((values - np.float32(low)) / np.float32(span), 0, 1)
    return ((position * np.iinfo(dtype).max).astype(np.float64) + 0.499).astype(dtype)


def _quartile_codes(columns: np.ndarray, low: float, span: float) -> np.ndarray:
    """Each column's lowest value, quartiles and highest value, as codes that strictly rise."""
    rows = columns.shape[1]
    ranks = [0, rows // 4, 3 * (rows // 4), rows - 1] if rows > 4 else [0, 1, 2, 3]
    values = np.sort(columns)[:, np.minimum(ranks, rows - 1)]
    steps = np.arange(4)
    codes = _even_codes(values, low, span, _EVEN_CODES["CM2"]) - steps
    rising = np.maximum.accumulate(np.minimum(codes, _TOP_16_BIT_CODE - 3), axis=1) + steps
    return np.ascontiguousarray(rising, "<u2")


@vector_kernel
def _expand_columns(codes: np.ndarray, quartiles: np.ndarray) -> np.ndarray:
    columns, rows = codes.shape
    matrix = np.empty((rows, columns), np.float32)
    values = np.empty(256, np.float32)
    for column in range(columns):
        for piece in range(3):
            first, last = _QUARTILE_CODES[piece], _QUARTILE_CODES[piece + 1]
            start = quartiles[column, piece]
            step = (quartiles[column, piece + 1] - start) / np.float32(last - first)
            on_piece = values[first : last + 1]
            for code in range(len(on_piece)):
                on_piece[code] = start + step * np.float32(code)
        for row in range(rows):
            matrix[row, column] = values[codes[column, row]]
    return matrix


@kernel
def _compress_columns(columns: np.ndarray, quartiles: np.ndarray) -> np.ndarray:
    codes = np.empty(columns.shape, np.uint8)
    for column in range(columns.shape[0]):
        knots = quartiles[column]
        for row in range(columns.shape[1]):
            value = columns[column, row]
            piece = int(value >= knots[1]) + int(value >= knots[2])
            first, last = _QUARTILE_CODES[piece], _QUARTILE_CODES[piece + 1]
            width = knots[piece + 1] - knots[piece]
            position = min(max((value - knots[piece]) / width, 0.0), 1.0) if width > 0 else 0.0
            codes[column, row] = first + int(position * (last - first) + 0.5)
    return codes
