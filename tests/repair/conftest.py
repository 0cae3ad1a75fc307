import pytest

from support.engine import HAS_BLOCK_POINTERS


@pytest.fixture
def block_pointers():
    if not HAS_BLOCK_POINTERS:
        pytest.skip("this Triton has no block pointers")
