import pytest

from support.lsp_client import Client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Client(tmp_path_factory.getbasetemp()) as client:
        yield client


@pytest.fixture
def opened(client):
    """Opens files, waits for their checks, and closes them after the test."""
    paths = []

    def open_file(path, wait=True):
        paths.append(path)
        client.open(path)
        if wait:
            client.status(path)
        return path

    yield open_file
    for path in paths:
        client.close(path)
