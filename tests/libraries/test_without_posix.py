"""tshim imports where Python lacks the modules and names that only POSIX systems have, as on Windows."""

PROGRAM = """
import importlib, mmap, os, pkgutil, signal, socket, sys
# Other packages choose their own imports by `sys.platform`, so they load first.
import cloudpickle, jax, multiprocessing.connection, multiprocessing.pool, multiprocessing.resource_tracker
import multiprocessing.shared_memory, optax, scipy.special, shutil, subprocess

for name in "fcntl grp pty pwd readline resource syslog termios tty _posixshmem _posixsubprocess".split():
    sys.modules[name] = None
absent = {
    os: '''chown confstr fchmod fchown fork forkpty getegid geteuid getgid getloadavg getpgid getuid killpg major
        memfd_create mkfifo nice openpty pathconf pipe2 posix_ pread pwrite register_at_fork sched_ sendfile setpgid
        setsid statvfs sysconf uname wait3 wait4 waitid WNOHANG WIF O_CLOEXEC O_DIRECT O_NOFOLLOW
        O_NONBLOCK O_TMPFILE''',
    signal: "SIGALRM SIGBUS SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR alarm pthread_ setitimer",
    mmap: "MAP_ PROT_ MADV_",
    socket: "AF_UNIX CMSG_ SCM_ MSG_DONTWAIT MSG_NOSIGNAL MSG_CMSG_CLOEXEC recv_fds send_fds",
}
for module, starts in absent.items():
    for name in dir(module):
        if name.startswith(tuple(starts.split())):
            delattr(module, name)

import tshim

for found in pkgutil.walk_packages(tshim.__path__, "tshim."):
    if not any(part in found.name for part in ("__main__", "tensorboard", "onnx._")):  # the last two need extras
        importlib.import_module(found.name)

tshim.install()
import torch.distributed

layer = torch.nn.Linear(2, 1)
torch.save(layer.state_dict(), "weights.pt")
print(torch.distributed.is_initialized(), torch.load("weights.pt")["weight"].equal(layer.weight))
"""


def test_every_module_imports_and_a_checkpoint_loads(python):
    run = python("-c", PROGRAM)
    assert run.stdout == "False True\n", run.stderr
