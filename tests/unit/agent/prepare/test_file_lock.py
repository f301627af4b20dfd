from hostctl.agent.prepare.file_lock import file_lock


def test_no_other_user_can_open_the_lock_that_jobs_wait_for(tmp_path):
    lock = tmp_path / "start.lock"
    lock.touch(0o644)

    with file_lock(lock):
        assert lock.stat().st_mode & 0o077 == 0
