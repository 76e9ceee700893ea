"""Other users than root, and Debian's sudo."""

import os
import pwd
from pathlib import Path

from harness import require

NOBODY = pwd.getpwnam("nobody")
STRANGER = pwd.getpwnam("daemon")


def as_user(user):
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]


AS_NOBODY = as_user(NOBODY)


def as_if_by_sudo(user=NOBODY):
    """The environment by which the tracer knows who ran sudo."""
    return {**os.environ, "SUDO_UID": str(user.pw_uid), "SUDO_GID": str(user.pw_gid)}


def through_sudo():
    """A prefix by which nobody runs the real sudo. Only its own mount namespace has the rule."""
    rules = Path("sudoers.d").resolve()
    rules.mkdir(exist_ok=True)
    (rules / "nobody").write_text("Defaults !fqdn\nnobody ALL=(root) NOPASSWD:SETENV: ALL\n")
    (rules / "nobody").chmod(0o440)
    mount = f'mount --bind {rules} /etc/sudoers.d && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mount, "-", *AS_NOBODY, require("sudo")]
