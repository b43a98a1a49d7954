"""Tools for Ray's workers to import."""

import os
import time

import ray

from toolreg import ToolServiceError


def node(seconds: float = 0):
    time.sleep(seconds)
    return ray.get_runtime_context().get_node_id(), os.getpid()


def refuse():
    raise ToolServiceError(code=503, message="Busy")


def stall_once(log: str):
    is_first = not os.path.exists(log)
    with open(log, "a") as file:
        print(node()[0], file=file)
    time.sleep(60 if is_first else 0)
    return node()[0]
