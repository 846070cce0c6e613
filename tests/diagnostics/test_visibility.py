"""`omp` numbers GPUs as its runtime will, which sees only those that the job was given."""

from types import SimpleNamespace

import pytest

import outboard as ob
from outboard.backends.omp import device as backend
from outboard.build import machine, visibility
from outboard.build.architectures import Vendor
from outboard.runtime import job


@pytest.fixture
def chosen(monkeypatch):
    """The number and the GPU that a rank would open, on a machine with four like `gpu`."""

    def choose(gpu, rank):
        monkeypatch.setattr(machine, "find_gpus", lambda: [gpu] * 4)
        monkeypatch.setattr(job, "current", lambda: SimpleNamespace(local_rank=rank))
        monkeypatch.setattr(backend, "_opened", {})
        return backend.open_device(None, on_host=False)

    monkeypatch.setattr(backend, "offload_compiler", lambda vendor, arch: None)
    monkeypatch.setattr(backend, "Omp", lambda number, gpu, compiler: (number, gpu))
    return choose


def test_ranks_share_the_gpus_that_nvidias_driver_shows(chosen, driver, monkeypatch):
    listed, shown = machine.Gpu(Vendor.NVIDIA, "T400", "sm_75"), machine.Gpu(Vendor.NVIDIA, "Stand-in GPU", "sm_80")
    monkeypatch.setenv("LD_LIBRARY_PATH", driver["LD_LIBRARY_PATH"])
    assert [chosen(listed, rank) for rank in (1, 2)] == [(1, shown), (0, shown)]
    monkeypatch.setenv("DRIVER_GPUS", "1")
    assert chosen(listed, 3) == (0, shown)
    monkeypatch.setenv("DRIVER_GPUS", "0")
    with pytest.raises(ob.DeviceUnavailable, match="none of the machine's nvidia GPUs. Check CUDA_VISIBLE_DEVICES=7"):
        chosen(listed, 0)


def test_ranks_share_the_gpus_that_rocr_shows(chosen, monkeypatch):
    gpus = [machine.Gpu(Vendor.AMD, f"card {k}", "gfx90a") for k in range(4)]
    monkeypatch.setattr(machine, "amd_nodes", lambda sysfs: [(gpu, "") for gpu in gpus])
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")
    assert chosen(gpus[0], 3)[0] == 3 and not machine.environment_problems(["openmp", "amd"])
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "3,1")
    assert [chosen(gpus[0], rank) for rank in range(3)] == [(0, gpus[3]), (1, gpus[1]), (0, gpus[3])]


def test_ranks_share_the_devices_that_intels_runtime_counts(chosen, monkeypatch):
    tiles = SimpleNamespace(omp_get_num_devices=lambda: 8)
    monkeypatch.setattr(backend, "_start_runtime", lambda compiler, on_host: tiles)
    assert [chosen(machine.Gpu(Vendor.INTEL, "PCI device 1", ""), rank)[0] for rank in (5, 9)] == [5, 1]


@pytest.mark.parametrize(
    ("setting", "archs"),
    [
        ("2, 0", ["gfx942", "gfx908"]),
        ("gpu-0000000000000AB,1", ["gfx908", "gfx90a"]),
        ("1,GPU-0000,2", ["gfx90a"]),
        ("0,3,1", ["gfx908"]),
        ("0,-1,1", ["gfx908"]),
        ("1,1,2", ["gfx90a"]),
        ("", []),
    ],
)
def test_rocr_visible_devices_is_read_as_rocr_reads_it(tmp_path, setting, archs):
    for node, (version, unique) in {0: (0, 0), 8: (90008, 0xAB1), 9: (90010, 0), 10: (90402, 0xCD2)}.items():
        (folder := tmp_path / f"class/kfd/kfd/topology/nodes/{node}").mkdir(parents=True)
        (folder / "properties").write_text(f"gfx_target_version {version}\nunique_id {unique}\n")
    assert [gpu.arch for gpu in visibility.rocr_gpus(setting, tmp_path)] == archs
