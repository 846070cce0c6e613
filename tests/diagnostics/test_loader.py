"""Where `inspect` says libraries resolve, against the loader itself."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from diagnostics.support import HOST_PLUGIN, LLVM, attempt, codes, need, report, sh

from outboard.build.binary.elf import Elf
from outboard.build.binary.loader import Loader, system
from outboard.diagnostics.inspect.inspection import inspect
from outboard.errors import InputError


def by_the_loader(program, env):
    """Only ever given programs that the tests built, or the system's own."""
    trace = subprocess.run([program], env=env | {"LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True).stdout
    pairs = re.findall(r"\t(\S+) => (not found|\S+)", trace)[::-1]  # a real start stops at a name's first failure
    return {name: None if path == "not found" else os.path.realpath(path) for name, path in pairs if "/" not in name}


def by_us(program, env):
    libraries = Loader(Elf(str(program)), env).libraries[1:]
    return {library.name: library.path and os.path.realpath(library.path) for library in libraries}


@pytest.fixture
def tree(tmp_path):
    """libquda needs libleaf, and both are in each of the folders a and b."""
    (tmp_path / "leaf.c").write_text("int leaf;")
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    for folder in ("a", "bin"):
        (tmp_path / folder).mkdir()
    sh("gcc -shared -fPIC leaf.c -Wl,-soname,libleaf.so.1 -o a/libleaf.so.1", tmp_path)
    sh("gcc -shared -fPIC leaf.c -Wl,--no-as-needed a/libleaf.so.1 -o a/libquda.so", tmp_path)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    return tmp_path


def link(tree, options=""):
    sh(f"gcc main.c -Wl,--no-as-needed,-rpath-link,a -La -lquda {options} -o bin/app", tree)
    return tree / "bin/app"


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../a",  # RPATH: inherited, and before LD_LIBRARY_PATH
        "-Wl,--enable-new-dtags,-rpath,${ORIGIN}/../a",  # RUNPATH: neither
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../$LIB:$ORIGIN/../a",
        "-Wl,-z,nodefaultlib",
    ],
)
def test_search_order_agrees_with_the_loader(tree, options):
    shutil.copytree(tree / "a", tree / system().tokens["LIB"])
    for sub in system().hwcaps[-1:]:
        (tree / "b/glibc-hwcaps" / sub).mkdir(parents=True)
        shutil.copy(tree / "a/libleaf.so.1", tree / "b/glibc-hwcaps" / sub)
    # A library for another processor is passed over.
    (tree / "foreign").mkdir()
    foreign = bytearray((tree / "a/libquda.so").read_bytes())
    foreign[18] = 21
    (tree / "foreign/libquda.so").write_bytes(foreign)
    (tree / "link").symlink_to(link(tree, options))
    for env in ({}, {"LD_LIBRARY_PATH": f"{tree}/foreign;{tree}/b"}, {"LD_LIBRARY_PATH": "$ORIGIN/../b"}):
        assert by_us(tree / "link", env) == by_the_loader(tree / "link", env) != {}


def test_system_programs_agree_with_the_loader_and_raise_no_alarm():
    checked = 0
    for path in sorted(Path("/usr/bin").iterdir())[::25]:
        try:
            found = inspect(str(path), ["sm_80"], env={})
        except InputError as error:
            assert "damaged" not in str(error)
            continue
        if Elf(str(path)).interpreter and not path.stat().st_mode & 0o6000:
            assert by_us(path, {}) == by_the_loader(path, {}), path
            checked += 1
        if None not in by_us(path, {}).values():
            assert found.problems == [], path
    assert checked >= 5


def test_missing_and_found_only_through_the_environment(tree):
    app = link(tree)
    assert codes(report("inspect", app)[1]) == {"library-missing"}
    status, found = report("inspect", app, env={"LD_LIBRARY_PATH": str(tree / "b")})
    assert (status, codes(found)) == (1, {"library-path-only"})
    quda = found["runtimes"][0]
    assert (quda["path"], quda["path_in_empty_environment"]) == (str(tree / "b/libquda.so"), None)
    assert f"-Wl,-rpath,{tree}/b" in found["problems"][0]["fix"]


def test_needs(tree):
    app = link(tree, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../a")
    assert report("inspect", app, "--needs", "libquda", "--needs", "leaf", "--needs", "libleaf.so.1")[0] == 0
    status, found = report("inspect", app, "--needs", "libqu")
    assert (status, codes(found)) == (1, {"library-not-linked"})


def test_nothing_of_the_input_runs(tmp_path):
    (tmp_path / "mark.c").write_text('#include <stdio.h>\nint main(void) { return !fopen("ran", "w"); }')
    sh("gcc -static mark.c -o loader", tmp_path)
    sh(f"gcc mark.c -Wl,--dynamic-linker={tmp_path}/loader", tmp_path)
    for name in ("a.out", "loader"):
        assert report("inspect", name, cwd=tmp_path)[0] == 0
    assert not (tmp_path / "ran").exists()


def test_clang_without_a_run_path(tmp_path):
    sh(HOST_PLUGIN.replace(f"-Wl,-rpath,{LLVM}", "") + " regions.c", tmp_path)
    assert "libomptarget.so.19.1: cannot open" in attempt(f"{tmp_path}/a.out", tmp_path).stdout
    (found,) = inspect(str(tmp_path / "a.out")).problems
    assert (found.code, found.fix) == ("library-missing", f"Link with -Wl,-rpath,{LLVM}.")


def test_two_openmp_runtimes_but_not_two_names_for_one(tree):
    need(f"{LLVM}/libomp.so.5")
    sh("gcc -shared -fPIC leaf.c -Wl,--no-as-needed -lgomp -o a/libblas.so", tree)
    app = link(tree, f"-lblas {LLVM}/libomp.so.5 -Wl,--disable-new-dtags,-rpath,$ORIGIN/../a")
    (found,) = inspect(str(app)).problems
    assert found.code == "two-openmp-runtimes" and "for libblas.so" in found.message and "for app" in found.message
    (tree / "a/libgomp.so.1").symlink_to(f"{LLVM}/libomp.so.5")
    assert inspect(str(app)).problems == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda data: data, set()),
        (lambda data: data + b"another build", {"foreign-libgomp"}),
        (
            lambda data: data.replace(b"nvptx,gcn\0", b"\0" * 10).replace(b"nvptx\0", b"xxxxx\0"),
            {"foreign-libgomp", "plugin-missing"},
        ),
        (lambda data: Path(f"{LLVM}/libomp.so.5").read_bytes(), {"foreign-libgomp", "plugin-missing"}),
    ],
    ids=["same", "other", "no-plugins", "llvm"],
)
def test_a_libgomp_that_is_not_the_compilers(built, tmp_path, change, expected):
    need(f"{LLVM}/libomp.so.5")
    own = Path(sh("gcc -print-file-name=libgomp.so", tmp_path).strip())
    (tmp_path / "libgomp.so.1").write_bytes(change(own.read_bytes()))
    assert codes(inspect(str(built("gcc-nvidia")), env={"LD_LIBRARY_PATH": str(tmp_path)})) == expected


def test_a_plugin_that_does_not_load(built, tmp_path):
    (tmp_path / "libgomp-plugin-nvptx.so.1").write_text("left over from a failed install")
    assert codes(inspect(str(built("gcc-nvidia")), env={"LD_LIBRARY_PATH": str(tmp_path)})) == {"plugin-missing"}


def test_only_the_first_library_out_of_reach_is_blamed(tmp_path):
    (tmp_path / "empty.c").write_text("int main(void) { return 0; }")
    (tmp_path / "lib").mkdir()
    sh("gcc -shared empty.c -o lib/libinner.so", tmp_path)
    sh("gcc -shared empty.c -o lib/libouter.so -Wl,--no-as-needed,-rpath,$ORIGIN -Llib -linner", tmp_path)
    sh("gcc empty.c -o app -Wl,--no-as-needed -Llib -louter", tmp_path)
    _, found = report("inspect", tmp_path / "app", env={"LD_LIBRARY_PATH": str(tmp_path / "lib")})
    assert [item["message"].partition(",")[0] for item in found["problems"]] == ["libouter.so"]
