"""An SFTP server on loopback that lets in any user but `nobody`. `serving` runs it for a block."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager

import asyncssh


class _Anyone(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return username != "nobody"


class _IgnoringCase(asyncssh.SFTPServer):
    """Files as on an SMB share: a name keeps its first spelling, and any other finds it."""

    def map_path(self, path):
        found = super().map_path(b"/")
        for part in filter(None, path.split(b"/")):
            present = os.listdir(found) if os.path.isdir(found) else ()
            found = os.path.join(
                found, next((p for p in present if p.lower() == part.lower()), part)
            )
        return found


@contextmanager
def serving(folder, *, ignore_case=False):
    """Serve a folder, and yield its URL, whose password is `hunter2`."""
    command = [sys.executable, __file__, folder, *["--ignore-case"] * ignore_case]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"sftp://alice:hunter2@127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


async def serve():
    files = _IgnoringCase if "--ignore-case" in sys.argv else asyncssh.SFTPServer
    key = asyncssh.generate_private_key("ssh-ed25519")
    server = await asyncssh.listen(
        "127.0.0.1",
        0,
        server_factory=_Anyone,
        server_host_keys=[key],
        sftp_factory=lambda channel: files(channel, chroot=sys.argv[1].encode()),
        gss_host=None,
    )
    sys.stdout.write(f"{server.get_port()}\n")
    sys.stdout.flush()
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(serve())
