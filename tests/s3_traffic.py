"""What the S3 server in this process is asked for."""

from contextlib import contextmanager
from typing import NamedTuple

import flask


class Request(NamedTuple):
    method: str
    path: str
    size: int  # of the answer's body


@contextmanager
def traffic():
    """A list that fills with the requests that moto answers."""
    seen = []

    def note(_, response):
        size = response.content_length if flask.request.method == "GET" else 0
        seen.append(Request(flask.request.method, flask.request.path, size or 0))

    with flask.request_finished.connected_to(note):
        yield seen
