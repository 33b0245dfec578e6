"""The cores and memory that a container or Slurm grants."""

import pytest

from eigenlens.matrix import memory, threads


@pytest.mark.parametrize("cap", ["slurm/job_7/memory.max", "memory/slurm/memory.limit_in_bytes", "memory.max"])
def test_a_limit_on_any_enclosing_control_group(cap, tmp_path, monkeypatch):
    (tmp_path / cap).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / cap).write_text("123456789\n")
    (tmp_path / "self").write_text("0::/slurm/job_7/step_0\n")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "self")
    assert memory.capacity.__wrapped__() == 123456789


def test_what_slurm_says_in_the_environment(monkeypatch):
    for name, value in {"SLURM_CPUS_PER_TASK": 1, "SLURM_CPUS_ON_NODE": 3, "SLURM_MEM_PER_CPU": 100}.items():
        monkeypatch.setenv(name, str(value))
    assert (threads.cores.__wrapped__(), memory.capacity.__wrapped__()) == (1, 300 * 2**20)
