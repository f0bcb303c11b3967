import logging
import os
import time

import numpy as np
from threadpoolctl import threadpool_info

from asrtrain.base.errors import UserError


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
