import pytest

from streamer.runtime.memory_limit import compute_model_budget, read_memory_limit


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "500"}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "500", "memory.max": "900"}),
        ("0::/a", {"a/memory.max": "900", "a/memory.high": "500"}),
        ("5:cpu:/\n4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": "500"}),
        ("4:memory:/docker/outside", {"memory/memory.limit_in_bytes": "500"}),
    ],
)
def test_the_least_cgroup_limit_applies(tmp_path, membership, files):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (paths | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert read_memory_limit(tmp_path) == 500


def test_without_a_cgroup_the_machine_is_the_limit(tmp_path):
    assert read_memory_limit(tmp_path) >= read_memory_limit() > 0


def test_the_budget_leaves_room_for_the_rest_of_the_process():
    budgets = [compute_model_budget(mebibytes << 20) >> 20 for mebibytes in (256, 512, 2048)]
    assert budgets == [16, 128, 1024]
