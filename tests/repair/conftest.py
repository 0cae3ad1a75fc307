import pytest


@pytest.fixture
def block_pointers():
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 9):
        pytest.skip("this Triton has no block pointers")
