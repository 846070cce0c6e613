"""Device code that the link loses, and regions that run nowhere."""

import json
import re
import shutil
from pathlib import Path

import pytest
from diagnostics.support import GCC_NVIDIA, HOST_PLUGIN, LLVM, codes, need, need_for, outboard, report, script, sh

from outboard.build import flags
from outboard.build.architectures import Vendor
from outboard.build.flags import Model
from outboard.build.identity import identify
from outboard.build.probe import ProbeTarget, probe
from outboard.diagnostics.inspect.inspection import inspect
from outboard.plumbing import store

NO_DEVICE = {"OMP_TARGET_OFFLOAD": "DISABLED"}


def probed(*command):
    need_for(f"gcc {GCC_NVIDIA}")
    compiler, target = identify(command), ProbeTarget(Model.OPENMP, Vendor.NVIDIA, "sm_80")
    (result,) = probe(compiler, target, flags.candidates(compiler, Model.OPENMP, Vendor.NVIDIA)[0], "openmp.c", 100)
    assert result.problem.code == "no-image"
    return result.problem


@pytest.mark.parametrize(("linker", "name"), [("ld.lld-19", "LLD 19"), ("ld.mold", "mold 1.")])
def test_a_linker_that_drops_gccs_image_is_named(tmp_path, linker, name):
    need(linker)
    (tmp_path / "ld").symlink_to(shutil.which(linker))
    sh(f"gcc -B{tmp_path} -fopenmp {GCC_NVIDIA} regions.c", tmp_path)
    for found in (*inspect(str(tmp_path / "a.out")).problems, probed("gcc", f"-B{tmp_path}")):
        assert found.code == "no-image" and name in found.fix and "-fuse-ld=bfd" in found.fix
    sh(f"gcc -B{tmp_path} -fopenmp {GCC_NVIDIA} regions.c -fuse-ld=bfd", tmp_path)
    assert inspect(str(tmp_path / "a.out")).problems == []


def test_a_wrapper_or_a_flag_that_undoes_ours_is_named(tmp_path):
    wrapper = script(tmp_path / "site-cc", 'exec gcc "$@" -fno-lto')
    assert "site-cc is a wrapper" in probed(str(wrapper)).fix
    assert probed("gcc", "-fno-lto").fix == "Drop -fno-lto."


def test_clangs_object_linked_by_another_driver(tmp_path):
    sh(f"{HOST_PLUGIN} -c regions.c", tmp_path)
    sh(f"gcc regions.o -L{LLVM} -lomptarget -lomp -Wl,-rpath,{LLVM}", tmp_path)
    (found,) = inspect(str(tmp_path / "a.out")).problems
    assert found.code == "no-image" and "clang-linker-wrapper" in found.message and "same clang" in found.fix


@pytest.mark.parametrize("options", ["-O0", "-O2 -s -no-pie"])
def test_a_skipped_region_is_not_one_that_ran_on_the_host(tmp_path, options):
    sh(f"{HOST_PLUGIN} {options} -fopenmp-offload-mandatory regions.c", tmp_path)
    done = outboard("trace", "--json", "--chrome", "t.json", "--", "./a.out", "nowait", env=NO_DEVICE, cwd=tmp_path)
    seen = json.loads(done.stdout)
    assert done.stderr.startswith("0\n")  # 3, had the regions run
    assert (done.returncode, seen["verdict"], seen["skipped"], seen["fallbacks"]) == (1, "skipped", 5, 0)
    assert codes(seen) == {"region-skipped", "offload-disabled"} and re.search(r"step, .* 0 +0 +3 ", done.stderr)
    assert {event.get("cat") for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"][1:]} == {
        "skipped"
    }


def test_each_file_is_judged_by_itself_and_an_empty_region_is_no_alarm(tmp_path):
    region = "#pragma omp target map(tofrom: x)\n"
    (tmp_path / "b.c").write_text(f"int other(void) {{ int x = 0;\n{region}x = 1;\nreturn x; }}")
    (tmp_path / "a.c").write_text(
        f"int other(void); int main(void) {{ int x = 0;\n{region};\n{region}x = 1;\nreturn 2 * x + other(); }}"
    )
    sh(f"{HOST_PLUGIN} -O2 -fopenmp-offload-mandatory -shared -fPIC b.c -o b.so", tmp_path)
    sh(f"{HOST_PLUGIN} -O2 a.c ./b.so", tmp_path)
    _, seen = report("trace", "--", "./a.out", env=NO_DEVICE, cwd=tmp_path)
    assert (seen["exit_status"], [kernel["verdict"] for kernel in seen["kernels"]]) == (2, ["host", "host", "skipped"])


def test_trace_needs_no_cache_and_mends_a_damaged_one(built, tmp_path):
    (tmp_path / "file").touch()
    program = built("host-plugin")
    done = outboard("trace", "--", program, env={"OUTBOARD_CACHE_DIR": str(tmp_path / "file/cache")})
    assert (done.returncode, done.stdout, done.stderr.count("Set OUTBOARD_CACHE_DIR")) == (0, "3\n", 1)
    outboard("trace", "--", "true")
    env = {"OUTBOARD_CACHE_DIR": str(tmp_path / "cache")}
    whole = next(store.folder().glob("trace-*.so"))
    (folder := tmp_path / "cache" / whole.parent.name).mkdir(0o700, parents=True)
    (cut := Path(shutil.copy(whole, folder))).write_bytes(whole.read_bytes()[:10_000])
    assert outboard("trace", "--", program, env=env).returncode == 0 and store.read(cut)


def test_a_timeline_of_the_first_release_is_still_ours(built, tmp_path):
    def outline():
        timeline = json.loads(path.read_text())
        return timeline["otherData"], [(sorted(event), event.get("cat")) for event in timeline["traceEvents"]]

    path = Path(shutil.copy(Path(__file__).with_name("timeline-0.1.0.json"), tmp_path))
    before, text = outline(), path.read_text()
    assert outboard("trace", "--chrome", path, "--", built("host-plugin"), "steps", 1).returncode == 0
    assert outline() == before and path.read_text() != text
