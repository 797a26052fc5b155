"""OpenSSH's client against a server on loopback that runs each command in a shell, as sshd does."""

import asyncio
import os
import shutil
import signal
import threading
from contextlib import suppress

import pytest

import bgs
from bgs.engine.cluster.connection import dial
from tests.archives import assert_same_results
from tests.cluster.launching import (
    assert_stops,
    assert_tuned_and_private,
    certified,
    launched,
    worker_process,
)
from tests.processes import wait_for

asyncssh = pytest.importorskip("asyncssh")
pytestmark = pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client")


@pytest.fixture
def ssh_config(tmp_path):
    """Names two machines on the one server: `node`, and `impostor`, whose host key is unknown."""
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    shells = []

    async def session(channel):
        with (tmp_path / "remote.log").open("ab") as log:
            # Nothing is inherited, so the worker's settings can only have come through ssh.
            environment = {"PATH": os.defpath, "HOME": str(tmp_path)}
            shell = await asyncio.create_subprocess_shell(
                channel.command, env=environment, cwd=tmp_path, stdout=log, stderr=log, start_new_session=True
            )
        shells.append(shell)
        channel.exit(await shell.wait())

    async def listen():
        keys = asyncssh.import_authorized_keys(user_key.export_public_key().decode())
        return await asyncssh.listen(
            "127.0.0.1", 0, server_host_keys=[host_key], authorized_client_keys=keys, process_factory=session
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    (tmp_path / "key").touch(0o600)
    user_key.write_private_key(tmp_path / "key")
    (tmp_path / "known").write_bytes(b"node " + host_key.export_public_key())
    (tmp_path / "config").write_text(
        f"HostName 127.0.0.1\nPort {server.get_port()}\nIdentityFile {tmp_path}/key\nIdentitiesOnly yes\n"
        f"IdentityAgent none\nUserKnownHostsFile {tmp_path}/known\nGlobalKnownHostsFile /dev/null\n"
        "Host node\n  HostKeyAlias node\n"
    )
    yield tmp_path / "config"
    for shell in shells:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    wait_for(lambda: all(shell.returncode is not None for shell in shells), "the remote commands to end")
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_a_job_runs_on_the_machines_that_could_be_reached(ssh_config, tls, job, tmp_path):
    file, expected = job
    arguments = ("node", "impostor", "--ssh-config", ssh_config, "--processes", 1, "--threads", 1)
    with launched("ssh.py", tmp_path, tls, *arguments, "--memory", "2GB") as launcher:
        with certified(tls), dial(launcher.address) as client:
            worker = worker_process(client)
            assert_tuned_and_private(worker)
            bgs.run(file, tmp_path / "out.zarr", client=client, progress=False)
        assert_same_results(tmp_path / "out.zarr", expected)
        wait_for(lambda: "impostor has left" in launcher.log.read_text(), "the loss to be reported")
        assert_stops(launcher, worker)
