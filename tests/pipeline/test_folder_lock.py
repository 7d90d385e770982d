"""One run at a time writes to a folder."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from aeroyolo.errors import UserError
from aeroyolo.files import locked_folder

# The child stands for a loader's worker. It lives until its input is closed.
HOLDER = """
import os, sys
from aeroyolo.files import locked_folder
with locked_folder(sys.argv[1]):
    if os.fork() == 0:
        print(os.getpid(), flush=True)
    sys.stdin.read()
"""


def write_in(folder):
    with locked_folder(folder) as locked:
        (locked / "result").touch()


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def test_a_second_run_is_refused_until_the_first_is_killed_though_its_worker_lives(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as first:
        worker = int(first.stdout.readline())
        with pytest.raises(UserError, match="Another run is writing to"):
            write_in(tmp_path)
        first.kill()
        assert first.wait() == -signal.SIGKILL
        os.kill(worker, 0)
        write_in(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "result"]


def test_the_holder_may_lock_again_by_any_name_and_still_holds_it_afterwards(tmp_path):
    (tmp_path / "link").symlink_to("out")
    with locked_folder(tmp_path / "out"):
        write_in(tmp_path / "link")
        with pytest.raises(UserError, match="Another run"):
            in_another_thread(write_in, tmp_path / "link")
    in_another_thread(write_in, tmp_path / "out")


def test_a_run_that_wrote_nothing_leaves_only_the_folders_that_it_found(tmp_path):
    (tmp_path / "found").mkdir()
    for folder in (tmp_path / "found", tmp_path / "found" / "new" / "deeper"):
        with pytest.raises(KeyboardInterrupt), locked_folder(folder):
            assert folder.is_dir()
            raise KeyboardInterrupt
    assert list(tmp_path.rglob("*")) == [tmp_path / "found"]


def test_under_torchrun_the_other_ranks_leave_the_lock_to_rank_0(tmp_path, monkeypatch):
    with locked_folder(tmp_path):
        monkeypatch.setenv("MASTER_ADDR", "unused")
        monkeypatch.setenv("RANK", "1")
        in_another_thread(write_in, tmp_path)
    assert (tmp_path / "result").exists()


def test_a_file_system_without_locks_can_still_be_written(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    write_in(tmp_path)
    assert (tmp_path / "result").exists()
