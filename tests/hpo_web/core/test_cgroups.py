"""Tests CPU and memory limits on the cgroup file trees that containers, Slurm and systemd create."""

import psutil
import pytest

from hpo_web.core import cgroups, environment

MEBIBYTE = 1024**2
V1_UNLIMITED = 9223372036854771712
V2_MOUNT = "30 24 0:26 / {root} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNTS = """\
24 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
31 25 0:27 {mount_root} {{root}}/cpuset rw shared:9 - cgroup cgroup rw,cpuset
32 25 0:28 {mount_root} {{root}}/cpu,cpuacct rw shared:10 - cgroup cgroup rw,cpu,cpuacct
33 25 0:29 {mount_root} {{root}}/memory rw - cgroup cgroup rw,memory
34 25 0:30 / {{root}}/unified rw - cgroup2 cgroup2 rw"""

# Each layout has /proc/self/cgroup, /proc/self/mountinfo, the limit files, and the expected (cores, bytes).
LAYOUTS = {
    "v2 container": (
        "0::/",
        V2_MOUNT,
        {"cpu.max": "150000 100000", "memory.max": 64 * MEBIBYTE, "memory.high": "max"},
        (1.5, 64 * MEBIBYTE),
    ),
    "no hierarchy mounted": ("", "", {}, (None, None)),
    "v2 without limits": ("0::/", V2_MOUNT, {"cpu.max": "max 100000", "memory.max": "max"}, (None, None)),
    "v2 systemd service in a limited slice": (
        "0::/lab.slice/hpo.service",
        V2_MOUNT,
        {
            "lab.slice/cpu.max": "300000 100000",
            "lab.slice/memory.max": 128 * MEBIBYTE,
            "lab.slice/hpo.service/cpu.max": "200000 50000",
            "lab.slice/hpo.service/memory.max": "max",
            "lab.slice/hpo.service/memory.high": 96 * MEBIBYTE,
            "lab.slice/other.service/memory.max": MEBIBYTE,
        },
        (3, 96 * MEBIBYTE),
    ),
    "v2 Slurm task of a limited job": (
        "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0",
        V2_MOUNT,
        {
            "system.slice/slurmstepd.scope/job_7/memory.max": 32 * MEBIBYTE,
            "system.slice/slurmstepd.scope/job_7/step_0/user/task_0/memory.max": "max",
        },
        (None, 32 * MEBIBYTE),
    ),
    "v2 process outside its cgroup namespace": ("0::/../other", V2_MOUNT, {"memory.max": 1}, (None, None)),
    "v1 container": (
        "4:memory:/machine.slice/a\\x2db.scope\n3:cpu,cpuacct:/machine.slice/a\\x2db.scope\n2:cpuset:/\n0::/",
        V1_MOUNTS.format(mount_root="/machine.slice/a\\134x2db.scope"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 50_000,
            "cpu,cpuacct/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 64 * MEBIBYTE,
        },
        (0.5, 64 * MEBIBYTE),
    ),
    "v1 Slurm task of a limited job": (
        "4:memory:/slurm/uid_5/job_7/step_0\n3:cpu,cpuacct:/system.slice\n2:cpuset:/slurm\n1:name=systemd:/",
        V1_MOUNTS.format(mount_root="/"),
        {
            "cpu,cpuacct/system.slice/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/system.slice/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/slurm/uid_5/job_7/memory.limit_in_bytes": 32 * MEBIBYTE,
            "memory/slurm/uid_5/job_7/step_0/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/system.slice/memory.limit_in_bytes": MEBIBYTE,
        },
        (None, 32 * MEBIBYTE),
    ),
}


@pytest.fixture
def install_layout(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROC_DIRECTORY", tmp_path)

    def install(name):
        membership, mounts, files, _ = LAYOUTS[name]
        root = tmp_path / "sys fs"
        (tmp_path / "cgroup").write_text(f"{membership}\n")
        (tmp_path / "mountinfo").write_text(mounts.format(root=str(root).replace(" ", "\\040")) + "\n")
        for relative_path, content in files.items():
            (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (root / relative_path).write_text(f"{content}\n")

    return install


@pytest.mark.parametrize("name", LAYOUTS)
def test_lowest_limit_of_cgroup_and_ancestors_applies(install_layout, name):
    install_layout(name)
    assert (cgroups.get_cpu_limit(), cgroups.get_memory_limit()) == LAYOUTS[name][-1]


@pytest.mark.parametrize("name", ["v1 container", "v2 container"])
def test_core_count_and_memory_follow_cgroup_limits(install_layout, name):
    install_layout(name)
    assert (environment.count_cores.__wrapped__(), environment.get_memory_bytes()) == (1, 64 * MEBIBYTE)


def test_host_limits_apply_without_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROC_DIRECTORY", tmp_path / "missing")
    assert cgroups.get_cpu_limit() is None
    assert environment.get_memory_bytes() == psutil.virtual_memory().total
