import pytest

from .support import Answering


@pytest.fixture(scope="module")
def route():
    return Answering()
