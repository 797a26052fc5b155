"""A small job's results, and a page server for them."""

import pytest

import bgs
from tests.review.pages import Api, mixed_archive


@pytest.fixture(scope="module")
def results(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("private")
    archive = mixed_archive(folder / "archive")
    return bgs.run(archive, folder / "out", method="zivkovic", timezone="UTC", client=client, progress=False)


@pytest.fixture(scope="module")
def api(results):
    with bgs.report(results.root.url) as server:
        yield Api(server.url)
