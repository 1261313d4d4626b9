import platform

import pytest

from tests.support import python

CODE = """
import resource
from sprint_bridge.nn.backends.tensorflow.allocator import keep_freed_memory

def faults_of_a_step():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [bytearray(2**20) for _ in range(40)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

keep_freed_memory()
print(faults_of_a_step(), faults_of_a_step())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.parametrize("own_setting", [{}, {"MALLOC_TRIM_THRESHOLD_": "100000"}])
def test_a_step_reuses_the_pages_of_the_last_unless_the_user_has_tuned_malloc(own_setting):
    first, second = map(int, python(CODE, env=own_setting).stdout.split())
    assert (second > first / 2) == bool(own_setting)
