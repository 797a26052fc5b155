import os
import socket
import uuid

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


# Set before anything can start a worker or an S3 client, so that no test can reach a real service.
S3_PORT = free_port()
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
)


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
    server.start()
    yield
    server.stop()


@pytest.fixture
def s3(moto):
    """The URL of a new, empty bucket."""
    from bgs.location import Location

    bucket = Location.parse(f"s3://bucket-{uuid.uuid4().hex}")
    bucket.fs.mkdir(bucket.path)
    return bucket.url
