"""A file is written whole or not at all, and a failure names it."""

import resource
from contextlib import contextmanager

import pytest

from outboard.errors import InputError
from outboard.plumbing import files


@contextmanager
def room_for(size):
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


def in_pieces(path, content):
    with files.text_file(path) as file:
        file.writelines(content.decode())


@pytest.mark.parametrize("write", [files.write, in_pieces])
def test_running_out_of_room_names_the_file_and_keeps_the_old_one(tmp_path, write):
    path = tmp_path / ("long" * 63)
    write(path, b"old")
    with pytest.raises(InputError, match=f"cannot write {path}: .* Free some space"), room_for(100):
        write(path, b"new" * 100)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
    write(path, b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"new"


def test_what_must_stay_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        files.write(tmp_path, b"")
    files.write(tmp_path / "a", b"old")
    with pytest.raises(InputError, match="it exists"), files.text_file(tmp_path / "a", overwrite=False):
        pass


def test_text_reads_alike_however_it_was_saved_and_has_a_limit(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"\xef\xbb\xbfa\r\nb\n")
    assert files.read_text(path, 4) == "a\nb\n"
    with pytest.raises(InputError, match="limit of 3 characters"):
        files.read_text(path, 3)
