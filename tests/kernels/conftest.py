import pytest

from evalkit import kernels


@pytest.fixture(autouse=True, params=kernels.instruction_sets())
def each_instruction_set(request):
    before = kernels.instruction_set()
    kernels.use_instruction_set(request.param)
    yield
    kernels.use_instruction_set(before)
