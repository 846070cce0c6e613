"""The containers that compilers wrap device code in. Each reader yields the modules in a stretch of a file."""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import lz4.block
import zstandard

from outboard.build.architectures import AMD_MACHINES
from outboard.build.binary.elf import Bytes, Section, symbols, text_at

NVPTX, AMDGCN = "nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa"
EM_CUDA, EM_AMDGPU = 190, 224
MODULE_LIMIT = 1 << 30  # bytes that one compressed module may unpack to
_SPIRV = b"\x03\x02\x23\x07"
PTX_ENTRY = re.compile(rb"\.entry\s+([\w$.]+)\s*\(?([^)]{0,80})")


@dataclass(frozen=True)
class Module:
    """One piece of device code. `read` unpacks its `size` bytes, which is the slow part."""

    model: str
    target: str
    arch: str
    format: str  # cubin, ptx, code-object, elf, spirv, bitcode or lto
    size: int
    read: Callable[[], bytes]


def _find(data: Bytes, magic: bytes, where: Section, skip: Callable[[int], int]) -> Iterator[int]:
    """Each place where `magic` starts a container of `skip(place)` bytes; a length that does not fit means chance."""
    at = where.start
    while 0 <= (at := data.find(magic, at, where.end)) <= where.end - 64:
        length = skip(at)
        if 0 < length <= where.end - at:
            yield at
            at += length
        else:
            at += len(magic)


def _stored(data: Bytes, start: int, size: int) -> Callable[[], bytes]:
    if start + size > len(data):
        raise ValueError("a module runs past the end of the file")
    return lambda: data[start : start + size]


def _unpack(codec: str, packed: Callable[[], bytes], size: int) -> bytes:
    if size > MODULE_LIMIT:
        raise ValueError("a module is too large")
    try:
        if codec == "lz4":
            return bytes(lz4.block.decompress(packed(), uncompressed_size=size))
        return zstandard.ZstdDecompressor().stream_reader(packed()).read(size)
    except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
        raise ValueError("a module does not unpack") from error


def device_elf(header: bytes) -> tuple[str, str]:
    """The format and architecture that a 64-byte ELF header declares."""
    abi_version, machine, flags = struct.unpack_from("<8xB9xH28xI", header)
    if machine == EM_CUDA:
        return "cubin", f"sm_{(flags >> 8 if abi_version >= 8 else flags) & 0xFF}"
    if machine == EM_AMDGPU:
        return "code-object", AMD_MACHINES.get(flags & 0xFF, "")
    return "elf", ""


def kernel_names(code: bytes) -> list[str]:
    """The entry points in a cubin, an AMD code object or PTX."""
    if not code.startswith(b"\x7fELF"):
        return [match[1].decode() for match in PTX_ENTRY.finditer(code)]
    machine, start, count = struct.unpack_from("<18xH20xQ12xH", code)
    headers = list(struct.iter_unpack("<4xI16xQQI20x", code[start : start + 64 * count]))
    found = [
        symbol
        for kind, offset, size, link in headers
        if kind in (2, 11)  # SHT_SYMTAB, SHT_DYNSYM
        for symbol in symbols(code, Section("", offset, offset + size), headers[link][1])
    ]
    if machine == EM_AMDGPU:
        return [symbol.name.removesuffix(".kd") for symbol in found if symbol.name.endswith(".kd")]
    return [symbol.name for symbol in found if symbol.function and symbol.other & 0x10]


def llvm_offloading(data: Bytes, where: Section) -> Iterator[Module]:
    """Clang's records: a header, one entry, a table of strings and the image."""

    def length(at: int) -> int:
        version, size = struct.unpack_from("<IQ", data, at + 4)
        return int(size) if version == 1 else 0

    for at in _find(data, b"\x10\xff\x10\xad", where, length):
        (entry,) = struct.unpack_from("<Q", data, at + 16)
        producer, table, count, start, size = struct.unpack_from("<2xH4xQQQQ", data, at + entry)
        pairs = struct.iter_unpack("<QQ", data[at + table : at + table + 16 * min(count, 64)])
        strings = {text_at(data, at + key): text_at(data, at + value) for key, value in pairs}
        header = data[at + start : at + start + 64]
        form = "bitcode" if header.startswith(b"BC") else device_elf(header)[0] if header[:4] == b"\x7fELF" else "ptx"
        model = {1: "openmp", 2: "cuda"}.get(producer, "hip")
        read = _stored(data, at + start, size)
        yield Module(model, strings.get("triple", ""), strings.get("arch", ""), form, size, read)


def intel_bundle(data: Bytes, where: Section) -> Module:
    """icx's section, named for its target. It holds bitcode in an object, and otherwise an ELF file around the code."""
    start, end = where.start, where.end
    has_spirv = data.find(_SPIRV, start, end) >= 0
    form = "bitcode" if data[start : start + 2] == b"BC" else "spirv" if has_spirv else "elf"
    target = where.name.rpartition("openmp-")[2].replace("spirv", "spir64")
    return Module("openmp", target, "", form, end - start, _stored(data, start, end - start))


def fat_binaries(data: Bytes, where: Section, model: str = "cuda") -> Iterator[Module]:
    """NVIDIA's containers. The architecture is in each member's header, so listing them unpacks nothing."""

    def length(at: int) -> int:
        version, header, body = struct.unpack_from("<HHQ", data, at + 4)
        return int(header + body) if (version, header) == (1, 16) else 0

    for container in _find(data, b"\x50\xed\x55\xba", where, length):
        at, end = container + 16, container + length(container)
        while at + 64 <= end:
            kind, header, size, packed, sm, flags, unpacked = struct.unpack_from("<H2xIQI8xI8xQ8xQ", data, at)
            if header < 48:
                raise ValueError("a fat binary member has no header")
            codec = "zstd" if flags & 0x8000 else "lz4" if flags & 0x2000 else ""
            read = _stored(data, at + header, packed if codec else size)
            at += header + size
            if form := {1: "ptx", 2: "cubin", 8: "lto"}.get(kind):
                arch = f"sm_{sm}" + ("a" if flags & 0x100000 else "f" if flags & 0x200000 else "")
                if codec:
                    size, read = unpacked, partial(_unpack, codec, read, unpacked)
                yield Module(model, NVPTX, arch, form, size, read)


def hip_bundles(data: Bytes, where: Section) -> Iterator[Module]:
    """Clang's offload bundles, plain or compressed. A member is named hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+."""

    def length(at: int) -> int:
        version, method = struct.unpack_from("<HH", data, at + 4)
        if version not in (2, 3) or method != 1:  # the versions that record their own size, packed with zstd
            return 0
        return int(struct.unpack_from("<I" if version == 2 else "<Q", data, at + 8)[0])

    packed = list(_find(data, b"CCOB", where, length))
    for at in packed:
        layout = "<12xI8x" if data[at + 4] == 2 else "<16xQ8x"
        (size,), header = struct.unpack_from(layout, data, at), struct.calcsize(layout)
        bundle = _unpack("zstd", _stored(data, at + header, length(at) - header), size)
        yield from _bundle(bundle, 0)
    for at in _find(data, b"__CLANG_OFFLOAD_BUNDLE__", where, lambda at: 32):
        inside_packed = any(start <= at < start + length(start) for start in packed)
        if not inside_packed and data[at + 28 : at + 32] == bytes(4):
            yield from _bundle(data, at)


def _bundle(data: Bytes, start: int) -> Iterator[Module]:
    (count,), at = struct.unpack_from("<Q", data, start + 24), start + 32
    for _ in range(min(count, 1024)):
        offset, size, letters = struct.unpack_from("<QQQ", data, at)
        name = data[at + 24 : at + 24 + min(letters, 256)].decode(errors="replace")
        at += 24 + letters
        if size and (arch := re.search(r"gfx.*", name)):
            form = "bitcode" if data[start + offset : start + offset + 2] == b"BC" else "code-object"
            yield Module("hip", AMDGCN, arch[0], form, size, _stored(data, start + offset, size))


def bare_elves(data: Bytes, where: Section, model: str) -> Iterator[Module]:
    """Device ELF files with no container around them, as GCC embeds them for AMD, and Clang did before release 15."""

    def length(at: int) -> int:
        machine, table, count = struct.unpack_from("<18xH20xQ12xH", data, at)
        return int(table + 64 * count) if machine in (EM_CUDA, EM_AMDGPU) else 0

    for at in _find(data, b"\x7fELF\x02\x01", where, length):
        form, arch = device_elf(data[at : at + 64])
        target = NVPTX if form == "cubin" else AMDGCN
        yield Module(model, target, arch, form, length(at), _stored(data, at, length(at)))


def gcc_ptx(data: Bytes, where: Section) -> Iterator[Module]:
    """GCC's PTX strings. Only those with kernels count: the support modules beside them name an older GPU."""
    at = where.start
    while (at := data.find(b".target sm_", at, where.end)) >= 0:
        text = text_at(data, at).encode()
        entries = [match for match in PTX_ENTRY.finditer(text) if b"_omp_fn" in match[1]]
        # An OpenMP kernel is passed a stack, and an OpenACC kernel is not.
        for model in sorted({"openmp" if b"%stack" in match[2] else "openacc" for match in entries}):
            own = b"\n".join(match[0] + b")" for match in entries if (b"%stack" in match[2]) == (model == "openmp"))
            yield Module(model, "nvptx-none", text.split()[1].decode(), "ptx", len(own), partial(bytes, own))
        at = max(data.find(b"\0", at), at + 1)
