"""Failures that no command handles itself end in one line."""

import os
import subprocess
import sys

import pytest

import bgs
from bgs.methods import registry
from tests.archives import FPS, scene
from tests.clips import write_video


@pytest.fixture(scope="module")
def out(client, tmp_path_factory):
    root = tmp_path_factory.mktemp("output")
    video = write_video(root / "a.mp4", scene(12, [(6, 9)]), FPS)
    return bgs.run(video, root / "out", method="zivkovic", client=client, progress=False).root.url


def outcome(arguments, stdout):
    done = subprocess.run([sys.executable, "-m", "bgs", *arguments], stdout=stdout, stderr=subprocess.PIPE)
    return done.returncode, done.stderr.decode()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["events OUT --format csv", "status OUT", "--help"])
def test_a_full_disk_is_one_line(out, command):
    with open("/dev/full", "w") as full:
        found = outcome([out if word == "OUT" else word for word in command.split()], full)
    assert found == (1, "bgs: cannot write the output: No space left on device\n")


def test_a_closed_pipe_is_quiet(out):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert outcome(["events", out], pipe) == (1, "")


@pytest.mark.parametrize(("error", "status"), [(EOFError, 1), (KeyboardInterrupt, 130)])
def test_only_an_interruption_is_called_one(cli, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr(registry, "names", fail)
    found, _, message = cli("methods")
    assert (found, "interrupted" in message) == (status, error is KeyboardInterrupt)
