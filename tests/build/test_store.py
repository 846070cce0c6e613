"""The one cache is checksummed, private, bounded and optional, and `outboard cache` shows and clears it."""

import ctypes
import os
import stat
import subprocess

import pytest
from diagnostics.support import RECIPES, need_for, outboard, report, sh
from runtime.support import python

from outboard.build import offload
from outboard.build.architectures import Vendor
from outboard.errors import DeviceUnavailable, InputError
from outboard.plumbing import eviction, executables, store


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("OUTBOARD_CACHE_SIZE", raising=False)
    return tmp_path / "cache"


def test_any_flipped_bit_or_cut_makes_an_entry_absent():
    store.put("notes", "a", b"0123")
    entry = store.path_of("notes", "a")
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert store.get("notes", "a") is None
    entry.write_bytes(whole)
    assert store.get("notes", "a") == b"0123"


def test_an_entry_serves_only_its_own_kind_and_key():
    store.put("notes", "a", b"0123")
    for kind, key in (("notes", "b"), ("other", "a")):
        os.link(store.path_of("notes", "a"), store.path_of(kind, key))
        assert store.get(kind, key) is None


def test_nothing_is_open_to_others_whatever_the_umask(root):
    before = os.umask(0)
    try:
        store.put("notes", "a", b"0123")
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (root, *sorted(root.rglob("*")))] == [0o700, 0o700, 0o600]


@pytest.mark.parametrize("opened", ["entry", "folder"])
def test_what_others_could_have_written_is_never_trusted(opened):
    store.put("notes", "a", b"old")
    (store.folder() if opened == "folder" else store.path_of("notes", "a")).chmod(0o770)
    assert store.get("notes", "a") is None
    store.put("notes", "b", b"new")  # which closes the folder again
    assert (store.get("notes", "a"), store.get("notes", "b")) == (None, b"new")


def test_another_users_folder_is_neither_read_nor_cleared(monkeypatch):
    store.put("notes", "a", b"theirs")
    theirs, me = store.folder(), os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: me)
    assert store.folder() != theirs
    theirs.rename(store.folder())
    assert store.get("notes", "a") is None and store.obstacle() == "it is not a folder of your own"
    assert eviction.clear(store.folder()) == [] and store.path_of("notes", "a").exists()


def test_the_least_recently_used_entries_go_first(monkeypatch):
    monkeypatch.setenv("OUTBOARD_CACHE_SIZE", "50K")
    for key in range(20):
        store.put("notes", str(key), bytes(10_000))
        os.utime(store.path_of("notes", str(key)), (key, key))
        assert store.get("notes", "0") and sum(path.stat().st_size for path in store.folder().iterdir()) <= 50 * 1024
    assert [key for key in range(20) if store.get("notes", str(key))] in ([0, 17, 18, 19], [0, 16, 17, 18, 19])


def test_what_a_killed_process_left_goes_after_an_hour():
    store.folder().mkdir(0o700, parents=True)
    old, new = (store.folder() / f"kernels-{'a' * 32}.{digit * 12}.partial" for digit in "12")
    old.touch(), new.touch(), os.utime(old, (0, 0))
    store.put("notes", "a", b"")
    assert (old.exists(), new.exists()) == (False, True)


@pytest.mark.parametrize(("text", "size"), [("0", 0), ("1000", 1000), ("1.5k", 1536), ("2 GiB", 2 << 30)])
def test_sizes(monkeypatch, text, size):
    monkeypatch.setenv("OUTBOARD_CACHE_SIZE", text)
    assert eviction.limit() == size


@pytest.mark.parametrize("text", ["-1", "lots", "1e9", "2,5G"])
def test_a_bad_size_is_named(monkeypatch, text):
    monkeypatch.setenv("OUTBOARD_CACHE_SIZE", text)
    with pytest.raises(InputError, match="OUTBOARD_CACHE_SIZE=.* such as 500M"):
        store.put("notes", "a", b"")


def test_an_unwritable_cache_warns_once_and_serves_its_process(root):
    root.touch()
    code = """from concurrent.futures import ThreadPoolExecutor
from outboard.plumbing import store
list(ThreadPoolExecutor(8).map(lambda kind: store.put(kind, "key", kind.encode()), "abcdefgh"))
print(store.get("c", "key"))"""
    done = python("-W", "always", "-c", code)
    assert done.stdout == "b'c'\n" and done.stderr.count("Set OUTBOARD_CACHE_DIR") == 1


@pytest.mark.parametrize("place", ["shared with others", "on a network"])
def test_a_library_runs_from_a_copy_where_its_entry_could_change(root, tmp_path, monkeypatch, place):
    (tmp_path / "a.c").write_text("int answer(void) { return 42; }")
    sh("gcc -shared -fPIC a.c -o a.so", tmp_path)
    store.put("kernels", place, (tmp_path / "a.so").read_bytes())
    if place == "on a network":
        monkeypatch.setattr(executables, "_LOCAL", ())
    else:
        root.chmod(0o777)
    library = executables.load("kernels", place)
    assert isinstance(library, ctypes.CDLL) and executables.load("kernels", place) is library
    assert not library._name.startswith(str(root))
    os.truncate(store.path_of("kernels", place), 0)  # SIGBUS, had it been mapped
    assert library.answer() == 42


def test_a_lent_program_outlasts_a_clearing():
    store.put("probes", "a", program := b"#!/bin/sh\nexit 7\n", executable=True)
    with executables.lent("probes", "a", program) as path:
        eviction.clear(store.folder())
        assert subprocess.run([path]).returncode == 7
    assert not path.exists()


def test_a_probe_is_built_once_and_run_every_time(monkeypatch):
    need_for(RECIPES["host-plugin"])
    monkeypatch.setenv("OUTBOARD_OMP_CXX", "clang++-19")
    first = offload.offload_compiler(Vendor.HOST, "")
    with monkeypatch.context() as patch:
        patch.setattr(offload, "probe", None)
        assert offload.offload_compiler(Vendor.HOST, "") == first
    monkeypatch.setenv("OMP_DEFAULT_DEVICE", "4")  # which is the host
    with pytest.raises(DeviceUnavailable, match="OMP_DEFAULT_DEVICE=4"):
        offload.offload_compiler(Vendor.HOST, "")


def test_the_command_shows_the_cache_and_clears_only_our_entries(root):
    assert report("cache")[1]["entries"] == 0 and not root.exists()
    for kind, key in (("kernels", "a"), ("kernels", "b"), ("parse-trees", "a")):
        store.put(kind, key, bytes(934))
    others = [root / "thesis.tex", store.folder() / "notes.txt", root / store.path_of("kernels", "a").name]
    for path in others:
        path.touch()
    status, shown = report("cache", env={"OUTBOARD_CACHE_SIZE": "1M"})
    assert (status, shown["entries"], shown["bytes"], shown["limit_bytes"]) == (0, 3, 3000, 1 << 20)
    assert shown["kinds"] == {"kernels": {"entries": 2, "bytes": 2000}, "parse-trees": {"entries": 1, "bytes": 1000}}
    assert shown["writable"] and shown["folder"] == str(store.folder())
    assert "Removed 3 entries, 2.9 KiB." in outboard("cache", "--clear").stdout
    assert {path for path in root.rglob("*") if path.is_file()} == set(others)
