import pytest

import likely as lk


def test_the_thread_limit_is_restored_after_a_block(capsys):
    with lk.set_threads(3):
        with lk.set_threads(5):
            lk.show_config()
        lk.show_config()
    printed = capsys.readouterr().out.splitlines()
    assert [line for line in printed if line.startswith("threads")] == ["threads: 5", "threads: 3"]


@pytest.mark.parametrize("n", [0, -1, 1.5, "2", True])
def test_a_bad_thread_limit_is_refused(n):
    with pytest.raises(lk.InputError, match="whole number of at least 1"):
        lk.set_threads(n)
