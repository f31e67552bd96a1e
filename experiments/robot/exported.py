"""A robot's exported policy, which holds all of its preprocessing. docs/export.md lists the inputs."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from envsim.errors import InputError


class Decision(NamedTuple):
    command: NDArray[np.float32]  # m/s and rad/s
    next_memory: NDArray[np.float32]
    payload: NDArray[np.float32]  # x, y where it was last seen, and a confidence that is 0 unless it is in view
    has_searched_everywhere: NDArray[np.bool_]


class ExportedPolicy:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        path, options = Path(path).expanduser(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if not path.is_file():
            raise InputError(f"{path} is not a file. `popt export turtlebot3 --out policy.onnx` writes a policy")
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
            self.facts: dict[str, Any] = json.loads(self._session.get_modelmeta().custom_metadata_map["popt"])
        except Exception as error:  # onnxruntime's errors have no base of their own
            raise InputError(f"{path} is damaged, or is not an ONNX file from `popt export`") from error
        if tuple(self.facts["outputs"]) != Decision._fields:
            raise InputError(f"{path} commands a force. A Driver needs the policy of a twist drive, such as turtlebot3")

    def blank_memory(self) -> NDArray[np.float32]:
        return np.zeros(self.facts["inputs"]["memory"], np.float32)

    def __call__(self, **inputs: ArrayLike) -> Decision:
        with np.errstate(over="ignore"):  # a range beyond float32 is as good as infinite
            feed = {name: np.asarray(value, np.float32) for name, value in inputs.items()}
        return Decision(*self._session.run(None, feed))
