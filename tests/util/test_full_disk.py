"""A limit on the size of files stands in for a full disk."""

import os

from tests.support import python

WRITE = """
import contextlib, pathlib, resource, numpy
from sprint_bridge.util.atomic import written_aside
from sprint_bridge.nn.io.hdf import HdfWriter
for limit in (0, 20_000, 300_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        with written_aside(pathlib.Path("out")) as aside:
            with contextlib.closing(HdfWriter(aside)) as writer:
                for index in range(20):
                    writer.add(str(index), numpy.ones((250, 58)))
                writer.finish()
    except OSError as error:
        print(error.filename, error.strerror)
"""


def test_a_full_disk_names_the_hdf_file_and_leaves_nothing():
    result = python(WRITE)
    assert (result.stdout, result.stderr) == ("out File too large\n" * 3, "")
    assert os.listdir() == []
