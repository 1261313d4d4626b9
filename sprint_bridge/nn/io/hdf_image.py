"""Makes the bytes of an HDF5 file, also while another thread is stuck in reading one."""

import io
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Mapping

import h5py
import numpy as np
from h5py._objects import phil as h5py_lock

from sprint_bridge.nn.io.message import encode, read_message
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.processes import for_child, how_it_ended, run

_SECONDS_FOR_THE_LOCK = 2.0


def checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def hdf_image(attributes: Mapping[str, str | int], arrays: Mapping[str, Array]) -> memoryview:
    """Each array gets its `checksum` as the attribute `crc32`.

    h5py has one lock for all files, which a read from a hung file server keeps. A child process
    then does the work, so that training can still be saved.
    """
    deadline = time.monotonic() + _SECONDS_FOR_THE_LOCK
    while not h5py_lock.acquire(False):  # It takes no timeout.
        if time.monotonic() > deadline:
            return _from_child(encode([attributes, arrays]))
        time.sleep(0.001)
    try:
        image = io.BytesIO()
        with h5py.File(image, "w", libver=("v108", "v108")) as file:
            for name, value in attributes.items():
                file.attrs[name] = np.bytes_(value) if isinstance(value, str) else value
            for name, array in arrays.items():
                file.create_dataset(name, data=array).attrs["crc32"] = checksum(array)
        return image.getbuffer()
    finally:
        h5py_lock.release()


def _from_child(message: bytes) -> memoryview:
    with tempfile.TemporaryFile() as file, for_child(file.fileno()) as inherited:
        file.write(message)
        file.seek(0)
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", __name__, str(inherited)]
        done = run(command, pass_fds=[inherited], env=variables)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DataError(
            f"The process that makes HDF files {how_it_ended(done.returncode)}: {cause}"
        )
    return memoryview(done.stdout)


if __name__ == "__main__":
    with open(int(sys.argv[1]), "rb") as given:
        sys.stdout.buffer.write(hdf_image(*read_message(given.read)))
