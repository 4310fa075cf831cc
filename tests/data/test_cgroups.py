"""Limits on memory and cores are read from the process's own cgroup and its ancestors."""

import math

import pytest

from likely.cgroups import cpu_limit, memory_left
from likely.data.memory import available_bytes


def machine(root, own, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/self/cgroup": own, "proc/meminfo": "MemTotal: 9000 kB\nMemAvailable: 5000 kB\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def version_2(folder, memory, used, quota):
    return {
        f"{folder}/memory.max": f"{memory}\n",
        f"{folder}/memory.stat": f"anon {used}\nfile 500\n",
        f"{folder}/cpu.max": f"{quota} 100000\n",
    }


def version_1(folder, memory, used, quota):
    return {
        f"memory/{folder}/memory.limit_in_bytes": f"{2**63 - 4096 if memory == 'max' else memory}",
        f"memory/{folder}/memory.stat": f"rss 1\ntotal_rss {used}\n",
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": f"{-1 if quota == 'max' else quota}\n",
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": "100000\n",
    }


VERSIONS = [
    (version_2, "0::{0}\n"),
    (version_1, "5:cpuset:/\n4:memory:{0}\n3:cpu,cpuacct:{0}\n1:name=systemd:/other\n0::/\n"),
]


@pytest.mark.parametrize(("group", "own"), VERSIONS)
@pytest.mark.parametrize("limited", [".", "slurm", "slurm/job:7", "slurm/job:7/step"])
def test_the_tightest_limit_of_any_ancestor_applies(group, own, limited, tmp_path):
    files = group("slurm/job:8", 10, 0, 1000) | group("slurm", 9000, 2000, 800_000)
    files |= group("slurm/job:7/step", "max", 5, "max") | group(limited, 4000, 1000, 150_000)
    root = machine(tmp_path, own.format("/slurm/job:7/step"), files)
    assert (available_bytes(root), cpu_limit(root)) == (3000, 1.5)


@pytest.mark.parametrize(("group", "own"), VERSIONS)
@pytest.mark.parametrize(
    ("path", "folder"), [("/docker/a", "."), ("/docker/a/b", "b"), ("/..", ".")]
)
def test_a_container_that_sees_only_its_own_subtree(group, own, path, folder, tmp_path):
    root = machine(tmp_path, own.format(path), group(folder, 4000, 1000, 200_000))
    assert (memory_left(root), cpu_limit(root)) == (3000, 2)


def test_without_limits_the_machine_decides(tmp_path):
    assert memory_left(tmp_path) == cpu_limit(tmp_path) == math.inf
    root = machine(tmp_path, "0::/\n", version_2(".", "max", 1000, "max"))
    assert (available_bytes(root), cpu_limit(root)) == (5000 * 1024, math.inf)
