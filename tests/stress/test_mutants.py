"""Whatever is wrong with a file, a command ends with a result or with a short error."""

import json
import os
import random
import re
import struct
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import pytest
from stress import samples
from stress.mutations import of_bytes, of_hdf5, of_json, of_text
from stress.support import forked, warm_up

from outboard.errors import InputError
from outboard.qmc.drivers import records

TRACE = "-n 200 -s 1 --no-output-files"
VMC = f"-n 2 {samples.SHORT}"


def of_export(rng, content):
    return of_bytes(rng, content, [0])


def of_lime(rng, content):
    return of_bytes(rng, content, [found.start() for found in re.finditer(rb"\x45\x67\x89\xab|<", content)])


def of_elf(rng, content):
    """Aims at the tables of segments and sections, at what they point to, and at embedded images."""
    segments, sections, segment_count, section_count = struct.unpack_from("<32xQQ8xH2xH", content)
    headers = range(sections, sections + 64 * section_count, 64)
    near = [*headers, *range(segments, segments + 56 * segment_count, 56)]
    near += [struct.unpack_from("<Q", content, header + 24)[0] for header in headers]
    magics = rb"\x7fELF|\x10\xff\x10\xad|\x50\xed\x55\xba|__CLANG_OFFLOAD_BUNDLE__|\.target|BC\xc0\xde"
    return of_bytes(rng, content, near + [found.start() for found in re.finditer(magics, content)] * 8)


def of_jastrow(rng, content):
    return rng.choice([of_json, of_json, of_text])(rng, content)


def binary(recipe, quick):
    return partial(samples.program, recipe), "program", of_elf, "inspect program --arch sm_80 --all --json", quick, 150


# What writes the sound files, the one to damage and how, the command, and how many mutants in CI and outside it.
KINDS = {
    "instr": (samples.instruments, "slits.instr", of_text, f"neutron run slits.instr {TRACE}", 20, 400),
    "comp": (samples.instruments, "Foil.comp", of_text, f"neutron run foil.instr {TRACE}", 10, 150),
    "export": (samples.gauge_fields, "charged", of_export, "lattice plaquette charged --json", 20, 250),
    "ildg": (samples.gauge_fields, "field.lime", of_lime, "lattice plaquette field.lime --json", 20, 250),
    "input": (samples.gauge_fields, "solve.in", of_text, "lattice solve field --input solve.in --json", 20, 200),
    "measurements": (samples.measurements, "out.h5", of_hdf5, samples.MEASURE, 0, 200),
    "nexus": (samples.nexus_folder, "out/mccode.h5", of_hdf5, "neutron plot out", 0, 60),
    "pyscf": (samples.helium, "he.chk", of_hdf5, f"qmc vmc he.chk {VMC}", 20, 500),
    "pyscf-ecp": (samples.water, "water.chk", of_hdf5, f"qmc vmc water.chk {VMC}", 0, 200),
    "pyscf-cell": (samples.cell, "cell.chk", of_hdf5, f"qmc vmc cell.chk {VMC}", 0, 50),
    "restart": (samples.helium, "he.s000.h5", of_hdf5, "qmc vmc he.chk --restart he.s000.h5 -n 6", 20, 400),
    "plot": (samples.helium, "he.s000.h5", of_hdf5, "qmc plot he.s000.h5 -o he.svg", 0, 60),
    "scalars": (samples.helium, "he.s000.scalar.dat", of_text, "qmc plot he.s000.scalar.dat -o he.svg", 0, 40),
    "jastrow": (samples.helium, "he.json", of_jastrow, f"qmc vmc he.chk --jastrow he.json {VMC}", 20, 200),
    "elf-clang": binary("clang-nvidia", 15),
    "elf-gcc": binary("gcc-amd", 0),
    "elf-cuda": binary("cuda", 0),
    "elf-hip": binary("hip", 0),
}
CASES = [pytest.param(kind, range(quick), id=kind) for kind, (*_, quick, _) in KINDS.items() if quick] + [
    pytest.param(kind, range(quick, many), id=f"{kind}-many", marks=pytest.mark.thorough)
    for kind, (*_, quick, many) in KINDS.items()
]


@pytest.mark.parametrize("kind, seeds", CASES)
def test_no_mutant_crashes_or_hangs(kind, seeds):
    make, name, mutate, command, *_ = KINDS[kind]
    make()
    path, sound, faults, statuses = Path(name), Path(name).read_bytes(), [], Counter()
    warm_up(command)
    for seed in seeds:
        path.write_bytes(mutant := mutate(random.Random(seed), sound))
        outcome = forked(command)
        statuses[outcome.status] += 1
        if outcome.crashed or (outcome.status >= 2 and "error: " not in outcome.said):
            (kept := Path(f"mutant-{seed}-{path.name}").absolute()).write_bytes(mutant)
            print(f"{kept} gives status {outcome.status}:\n{outcome.said[-4000:]}", flush=True)
            faults.append(seed)
    print(f"{kind}: mutants by exit status: {dict(statuses)}")
    assert not faults
    assert statuses[2], "no mutant was refused, so the command may not be reading the file"


def blank_the_heap(name):
    """HDF5 would never return from reading a string there."""
    content = Path(name).read_bytes()
    at = content.index(b"GCOL") + 16
    Path(name).write_bytes(content[:at] + bytes(100) + content[at + 100 :])


@pytest.mark.parametrize(
    "command", ["qmc vmc mccode.h5", "qmc plot mccode.h5", "neutron plot .", samples.MEASURE.replace("out", "mccode")]
)
def test_a_damaged_heap_is_refused(command):
    samples.gauge_fields()
    with h5py.File("mccode.h5", "w") as file:
        file["mol"] = file.attrs["format"] = file.create_group("entry1/instrument").attrs["name"] = "a string"
    blank_the_heap("mccode.h5")
    outcome = forked(command)
    assert outcome.status == 2 and re.search(r"mccode.h5 .*heap of strings at byte \d+ is damaged", outcome.said)


@pytest.mark.parametrize("command", ["qmc vmc mccode.h5", samples.MEASURE.replace("out", "mccode")])
def test_a_file_cut_short_is_refused_and_the_process_ends_cleanly(command):
    """In a process of its own, since a forked one never runs the libraries' exit handlers."""
    samples.gauge_fields()
    with h5py.File("mccode.h5", "w") as file:
        file["mol"] = range(1000)
    os.truncate("mccode.h5", 3000)
    done = subprocess.run([sys.executable, "-m", "outboard", *command.split()], capture_output=True, text=True)
    assert done.returncode == 2 and re.search("mccode.h5 .*truncated", done.stderr)


def test_a_restart_needs_nothing_from_the_heap():
    samples.helium()
    blank_the_heap("he.s000.h5")
    assert forked(KINDS["restart"][3]).status == 0


@pytest.mark.parametrize("command", ["qmc vmc {}", "qmc plot {}.h5", "neutron plot {}", "show {}.py:kernel"])
def test_a_name_that_the_system_refuses(command):
    outcome = forked(command.format("x" * 300))
    assert outcome.status == 2 and "File name too long" in outcome.said, outcome.said


def test_a_checkpoint_holds_a_long_jastrow_and_notices_a_changed_digit():
    samples.helium()
    saved = replace(records.read_run(path := Path("he.s000.h5")), jastrow="1234" * 50_000)
    saved.write(path)
    assert records.read_run(path).jastrow == saved.jastrow
    path.write_bytes(path.read_bytes().replace(b'"seed": 1', b'"seed": 2'))
    with pytest.raises(InputError, match="damaged"):
        records.read_run(path)


def test_walkers_that_coincide_are_an_error():
    """Their drift is NaN, which must not become an index."""
    samples.helium()
    with h5py.File("he.s000.h5", "r+") as file:
        file["walkers"][...] = 0
    outcome = forked(KINDS["restart"][3])
    assert outcome.status == 2 and "not finite" in outcome.said


@pytest.mark.parametrize("default", ["nan", '"40"'])
def test_a_whole_number_does_not_default_to_an_address(default):
    samples.instruments()
    Path("slits.instr").write_text(Path("slits.instr").read_text().replace("rows=40", f"rows={default}"))
    outcome = forked(KINDS["instr"][3])
    assert outcome.status == 2 and "slits.instr:4" in outcome.said, outcome.said


@pytest.mark.parametrize(
    "exponent, charge, words",
    [(1e300, 2, "a huge number"), (1, 0.5, "nuclear charge"), (1e-9, 2, "images of the cell")],
)
def test_a_checkpoint_with_absurd_numbers_is_refused(exponent, charge, words):
    samples.helium()
    with h5py.File("he.chk", "r+") as file:
        mol = json.loads(file["mol"][()]) | {"a": "1 0 0; 0 1 0; 0 0 1"}
        mol["_env"][mol["_bas"][0][5]], mol["_atm"][0][0] = exponent, charge
        del file["mol"]
        file["mol"] = json.dumps(mol)
    outcome = forked(KINDS["pyscf"][3])
    assert outcome.status == 2 and words in outcome.said, outcome.said
