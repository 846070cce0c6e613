"""`outboard neutron run` beside McStas: the same instruments, rays and cores. A time is for one source ray.

mcrun compiles each instrument with its own flags, and with fast math under each compiler named; the fastest program is
the baseline. Its trace time is its wall time less that of a run of a few rays. On several cores it runs under MPI.
The instruments come with McStas; without it, outboard's own example is timed. `--translated` takes instruments whose
components are not all native: McStas's by name, or any by path, with the parameters of the first %Example line.
"""

import json
import os
import re
import shutil
import tempfile
from functools import partial
from importlib import resources
from pathlib import Path

from mcstas_reference import Example
from measuring import OUTBOARD, Row, alternate, command, fastest, mean_of, parser_for, report

CASES = {"BNL_H8": "lambda=2.36", "ILL_H16": "m=1", "templateSANS": "lambda=6", "templateDIFF": "lambda=1"}
RAYS = {"BNL_H8": 1_500_000, "ILL_H16": 800_000, "templateSANS": 3_000_000, "templateDIFF": 250_000}  # McStas's 2 s
TRANSLATED = "SNS_ARCS ISIS_MERLIN ILL_IN5 PSI_Focus templateLaue Samples_Isotropic_Sqw ESS_IN5_reprate".split()
PEER_SECONDS, PROBE_RAYS = 2, 100_000
FAST_MATH = "-O3 -march=native -flto -ffast-math -fno-finite-math-only -DNDEBUG -D_POSIX_SOURCE -std=c99 -w -lm"
FEW_RAYS, SCALING_RAYS = 100, 30_000_000
HEADLINE, TARGET, GOAL, MEAN_TARGET, C_TARGET = "BNL_H8", 4, 10, 3, 0.8


def parameters(instrument):
    return CASES[instrument.stem].split() if instrument.stem in CASES else Example(instrument, Path()).arguments


def peer_parameters(instrument):
    """With none, McStas would prompt."""
    return parameters(instrument) or ["-y"]


def outboard(instrument, rays, *flags):
    run = [*OUTBOARD, "neutron", "run", instrument, *parameters(instrument), "--device", "cpu"]
    return [*run, "-n", rays, "-s", 1, "--no-output-files", "--json", *flags]


def mcrun(instrument, *flags):
    """Under McStas's own Python, which has its packages."""
    prefix = Path(os.environ["CONDA_PREFIX"])
    program = prefix / "bin/python", prefix / "share/mcstas/tools/Python/mcrun/mcrun.py"
    return [*program, "-c", instrument.name, *peer_parameters(instrument), "-n", FEW_RAYS, "--no-output-files", *flags]


def programs(instrument, compilers, cores, work):
    """McStas's builds, by a name for each. They are kept in `work`."""
    built = {}
    for compiler in [None, *compilers]:
        name = f"{Path(compiler).name}, fast math" if compiler else "mcrun's flags"
        folder = work / re.sub(r"\W+", "_", f"{instrument.stem} {name} {'mpi' * (cores > 1)}")
        built[name] = folder / f"{instrument.stem}.out"
        if not built[name].exists():
            shutil.copytree(instrument.parent, folder, dirs_exist_ok=True)
            chosen = {"MCSTAS_CC_OVERRIDE": compiler, "MCSTAS_CFLAGS_OVERRIDE": FAST_MATH} if compiler else {}
            if cores > 1:  # the system's MPI does not link with conda's compiler or linker
                system = Path(shutil.which(compiler or "gcc"))
                chosen |= {"OMPI_CC": f"{system} -B{system.parent}"}
            command(mcrun(instrument, *[f"--mpi={cores}"] * (cores > 1)), folder, **chosen)
    return built


def peer_seconds(program, rays, cores):
    words = [*["mpirun", "-np", cores] * (cores > 1), program, *peer_parameters(program.with_suffix(".instr"))]
    words += ["-s", 1000, "--no-output-files"]
    whole, start = (command([*words, "-n", count], program.parent).seconds for count in (rays, FEW_RAYS))
    return max(whole - start, 1e-3) / rays


def compare(instrument, options, cores):
    builds = programs(instrument, options.compilers, cores, options.work) if options.prefix else {}
    rays, on_host = options.rays or cores * RAYS.get(instrument.stem, 0 if builds else RAYS[HEADLINE]), set()
    if not rays:
        pace = peer_seconds(next(iter(builds.values())), PROBE_RAYS, cores)
        rays = int(float(f"{min(PEER_SECONDS / pace, 300 * PROBE_RAYS):.1g}"))
    folder = next(iter(builds.values())).parent if builds else None  # it has the instrument's data files

    def ours(count=rays):
        flags = *["--host-only"] * options.host_only, "--threads", cores
        result = json.loads(command(outboard(instrument, count, *flags), folder).output)
        on_host.update(each["type"] for each in result["instances"] if not each["native"] and not options.host_only)
        return result["seconds"]["trace"] / count

    ours()  # fills the kernel cache
    runs = {name: partial(peer_seconds, program, rays, cores) for name, program in builds.items()}
    times = alternate(runs | {None: ours}, options.rounds)
    mine = times.pop(None)
    best, theirs = fastest(times)
    is_headline = instrument.stem == HEADLINE and not options.host_only
    notes = [*[f"goal {GOAL}"] * is_headline, f"{rays:,} rays", *[f"McStas with {best}"] * bool(best)]
    return Row(
        f"{instrument.stem}, a ray, {cores} core{'s' * (cores > 1)}",
        mine,
        {"McStas": theirs},
        C_TARGET if options.host_only else TARGET if is_headline else None,
        threads=cores,
        growth=10 * ours(10 * rays) / mine.median if options.growth else None,
        note="; ".join(notes + [f"as C: {', '.join(sorted(on_host))}"] * bool(on_host)),
    )


def scaling(instrument, options, cores):
    """Against our own one core, in runs so long that first touching their memory counts for little."""

    def ours(threads):
        rays = threads * (options.rays or SCALING_RAYS)
        return json.loads(command(outboard(instrument, rays, "--threads", threads)).output)["seconds"]["trace"] / rays

    times = alternate({threads: partial(ours, threads) for threads in (1, cores)}, 3 * options.rounds)
    name, note = f"{instrument.stem}, a ray, {cores} cores against one", f"{options.rays or SCALING_RAYS:,} rays a core"
    return Row(name, times[cores], {"our one core": times[1]}, 0.9 * cores, threads=cores, note=note)


def start_up(instrument, options, cold=1, warm=1):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(instrument.parent, folder, dirs_exist_ok=True)
        # A checkout must be allowed to keep its bytecode, which an installed package has.
        variables = {"OUTBOARD_CACHE_DIR": f"{folder}/cache", "PYTHONDONTWRITEBYTECODE": ""}

        def ours(is_cold):
            if is_cold:
                shutil.rmtree(f"{folder}/cache", ignore_errors=True)
            return command(outboard(instrument, FEW_RAYS), folder, **variables).seconds

        runs = {"mcrun -c": lambda: command(mcrun(instrument), folder).seconds} if options.prefix else {}
        times = alternate(runs | {"cold": partial(ours, True), "warm": partial(ours, False)}, options.start_up)
    name, peers = f"{instrument.stem}, a whole run of {FEW_RAYS} rays", {"mcrun -c": times.get("mcrun -c")}
    yield Row(f"{name}, empty cache", times["cold"], peers, target=cold)
    yield Row(f"{name}, warm cache", times["warm"], limit=warm)


def translated(instruments, options):
    if any(Example(each, Path(os.environ["MCSTAS"])).runs_commands for each in instruments):
        raise SystemExit("an instrument with a SHELL or CMD line is never given to McStas")
    compared = []
    for instrument in instruments:
        compared.append(compare(instrument, options, 1))
        yield compared[-1]
    yield mean_of("Translated components, geometric mean", compared, target=MEAN_TARGET)
    if options.start_up:
        yield from start_up(instruments[0], options, cold=0.5, warm=1.5)


def rows(options):
    example = Path(str(resources.files("outboard.neutron") / "examples/monochromator.instr"))
    found = {HEADLINE: example}
    if options.prefix:
        prefix = options.prefix.absolute()
        library = prefix / "share" / "mcstas" / "resources"
        os.environ |= {
            "MCSTAS": str(library),
            "CONDA_PREFIX": str(prefix),
            "PATH": f"{os.environ['PATH']}:{prefix}/bin",
        }
        found = {name: next((library / "examples").rglob(f"{name}.instr")) for name in CASES}
    if options.translated is not None:
        named = (
            next((library / "examples").rglob(f"{Path(name).name}.instr"), Path(name))
            for name in options.translated or TRANSLATED
        )
        yield from translated([path.absolute() for path in named], options)
        return
    for cores in options.cores:
        compared = []
        for name in filter(found.get, options.instruments):
            compared.append(compare(found[name], options, cores))
            yield compared[-1]
        if cores > 1 and HEADLINE in options.instruments and not options.host_only:
            yield scaling(found[HEADLINE], options, cores)
        if len(compared) > 1 and not options.host_only:
            yield mean_of(f"Neutrons, geometric mean, {cores} core{'s' * (cores > 1)}", compared, target=MEAN_TARGET)
    if options.start_up:
        yield from start_up(found[HEADLINE], options)


def main():
    parser = parser_for(__doc__, rounds=5, growth=True)
    parser.add_argument("prefix", nargs="?", type=Path, help="where McStas is installed; it holds bin/mcrun")
    parser.add_argument("--work", type=Path, help="a folder in which to keep McStas's programs")
    parser.add_argument("--compilers", nargs="*", default=["gcc"])
    parser.add_argument("--instruments", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--translated", nargs="*", metavar="NAME", help="in place of those; by default seven of McStas's"
    )
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rays", type=lambda text: int(float(text)), help="by default, what takes McStas about 2 s")
    parser.add_argument("--start-up", type=int, default=3, metavar="ROUNDS")
    parser.add_argument("--host-only", action="store_true", help="time the C path")
    options = parser.parse_args()
    if options.translated is not None and not options.prefix:
        parser.error("--translated needs McStas")
    with tempfile.TemporaryDirectory() as folder:
        options.work = (options.work or Path(folder)).absolute()
        report(rows(options), options)


if __name__ == "__main__":
    main()
