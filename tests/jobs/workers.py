import logging
import os
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from asrtrain.base.errors import UserError
from asrtrain.base.files import atomic_write
from asrtrain.jobs import runners


def describe(text, numbers):
    return {"text": text, "sum": sum(numbers), "pair": (1, 2)}


def refuse(number):
    if number > 1:
        raise UserError(f"item {number} is bad")


def crash():
    print("last words", flush=True)
    os._exit(7)


def warn():
    logging.getLogger("asrtrain.test").warning("mind this")


def blas_threads():
    np.ones((2, 2)) @ np.ones((2, 2))
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def sleep():
    time.sleep(600)


def own_id():
    return os.getpid()


def divide(number):
    return 1 / number


def write_for_ever(path, fails):
    """One job is slow to write a file, and the other fails once that has begun."""
    partial = Path(path).with_name(".slow.partial")
    while fails and not partial.exists():
        time.sleep(0.01)
    if fails:
        raise UserError("the real fault")
    with atomic_write(Path(path)) as stream:
        stream.write(str(os.getpid()).encode())
        stream.flush()
        time.sleep(600)


def gpu_is_contended():
    return runners.gpu_is_contended
