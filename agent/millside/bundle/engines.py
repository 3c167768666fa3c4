"""The two engines that run a model. Each starts from checked bytes, never from a path.

`one` answers for one row of doubles. `many` fills `out` from C-ordered rows, on several threads at once.
"""

import _ctypes
import ctypes
import os
import weakref

import numpy as np
from numpy.typing import NDArray

from millside.errors import MillsideError

Floats = NDArray[np.float64]
CPU_PATHS = ("plain", "avx2", "avx512")  # as numbered in the kernel


class Trees:
    """A compiled tree model, loaded from a private copy in memory that nobody can swap."""

    def __init__(self, library: bytes, inputs: int, cpu: str | None = None) -> None:
        native = self._open(library)
        if native.get_num_feature() != inputs:
            raise MillsideError(f"the library takes {native.get_num_feature()} inputs, not {inputs}")
        self.cpu_paths = CPU_PATHS[: native.millside_best_path() + 1]
        self.cpu = cpu or self.cpu_paths[-1]
        if self.cpu not in self.cpu_paths:
            raise MillsideError(f"this CPU has no path {self.cpu!r}, only {', '.join(self.cpu_paths)}")
        native.millside_use_path(CPU_PATHS.index(self.cpu))
        # With no argtypes, ctypes passes bytes as a pointer at once; declaring them would double its cost.
        self.one = native.millside_predict_one
        self.one.restype = ctypes.c_double
        self._many = native.millside_predict
        self._many.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
        self._many.restype = None

    def many(self, rows: Floats, out: Floats) -> None:
        self._many(rows.ctypes.data, len(rows), out.ctypes.data)

    def _open(self, library: bytes) -> ctypes.CDLL:
        # Through libc, because portable builds of Python lack os.memfd_create.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"millside-model", 1)  # close on exec
        if descriptor < 0:
            raise MillsideError(f"cannot hold the model in memory: {os.strerror(ctypes.get_errno())}")
        try:
            with os.fdopen(descriptor, "wb", closefd=False) as file:
                file.write(library)
            native = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
        except OSError as error:
            os.close(descriptor)
            raise MillsideError(f"the model's library does not load: {error}") from error
        weakref.finalize(self, _close, native._handle, descriptor).atexit = False
        return native


def _close(handle: int, descriptor: int) -> None:
    # The loader knows a library by its path, so the number in that path stays taken until it is unloaded.
    _ctypes.dlclose(handle)
    os.close(descriptor)


class Onnx:
    """An ONNX model from our compiler, whose graph loops over rows so that none can affect another."""

    cpu = "onnxruntime"

    def __init__(self, model: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors come as exceptions too
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no narrower base
            raise MillsideError(f"ONNX Runtime cannot load the model: {error}") from error
        self._input = self._session.get_inputs()[0].name
        self._outputs = [self._session.get_outputs()[0].name]

    def one(self, row: bytes, /) -> float:
        return float(self._run(np.frombuffer(row)[None]).item())

    def many(self, rows: Floats, out: Floats) -> None:
        if len(rows):
            out[:] = self._run(rows)

    def _run(self, rows: Floats) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinity
            given = {self._input: rows.astype(np.float32)}
        try:
            answers: NDArray[np.float32] = self._session.run(self._outputs, given)[0]
        except Exception as error:
            raise MillsideError(f"the ONNX model failed: {error}") from error
        return answers
