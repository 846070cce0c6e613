"""NPBench's NumPy programs, with only decorators added, against the faster of NumPy and Numba, and against JAX.

Numba's time is that of its best version in nopython mode that gives NumPy's answer. Our first call includes
compilation, into an empty cache. Memory is the peak of the whole process during a later call.
"""

import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measuring import Row, Spread, alternate, digits, fastest, mean_of, parser_for, report

RUNNER = Path(__file__).with_name("npbench_runner.py")
NUMBA_VERSIONS = "numba_n", "numba_np", "numba_npr"
_THREAD_COUNTS = "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"
_PATIENCE_WITH_JAX = 20  # seconds for its first call
TARGET, FIRST_CALL_SECONDS = 2, 1.5


class Runner(subprocess.Popen):
    def __init__(self, name, version, options, folder):
        python = {"numba": options.numba, "jax": options.jax}.get(version.partition("_")[0], sys.executable)
        settings = dict.fromkeys(_THREAD_COUNTS, str(options.threads))
        settings |= {"NUMBA_CACHE_DIR": str(options.work / "numba"), "OUTBOARD_CACHE_DIR": str(folder / "cache")}
        cores = sorted(os.sched_getaffinity(0))[: options.threads]  # JAX has no other limit on its threads
        super().__init__(
            [python, RUNNER, options.npbench, name, options.preset, version, folder, options.device],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | settings,
            preexec_fn=partial(os.sched_setaffinity, 0, cores) if version == "jax" else None,
        )
        if version == "jax" and not select.select([self.stdout], [], [], _PATIENCE_WITH_JAX)[0]:
            self.kill()
        self.first = json.loads(self.stdout.readline() or '{"refused": "it did not end its first call"}')

    def ask(self, question="seconds"):
        print(question, file=self.stdin, flush=True)
        return float(self.stdout.readline())


def versions_of(name, options):
    info = json.loads((options.npbench / f"bench_info/{name}.json").read_text(encoding="utf-8"))["benchmark"]
    stem = options.npbench / "npbench/benchmarks" / info["relative_path"] / info["module_name"]
    wanted = [*NUMBA_VERSIONS * bool(options.numba), *["jax"] * bool(options.jax)]
    return [version for version in wanted if Path(f"{stem}_{version}.py").exists()]


def measure(name, options, folder):
    """Its row, the seconds of our first call, and our memory over NumPy's; or why outboard refuses it."""
    with ExitStack() as stack:
        runners = {each: stack.enter_context(Runner(name, each, options, folder)) for each in ("numpy", "outboard")}
        ours = runners["outboard"].first
        if reason := runners["numpy"].first.get("refused") or ours.get("refused"):
            return reason.splitlines()[0]
        if not ours["is_right"]:
            sys.exit(f"{name}: outboard's answer is not NumPy's")
        if ours["chaotic"]:
            print(f"{name}: {ours['chaotic']} of its outputs are chaotic, and not compared", file=sys.stderr)
        runners |= {v: stack.enter_context(Runner(name, v, options, folder)) for v in versions_of(name, options)}
        times = alternate({v: each.ask for v, each in runners.items() if each.first.get("is_right")}, options.rounds)
        memory = runners["outboard"].ask("memory") / runners["numpy"].ask("memory")
    for path in folder.glob("*.npz"):
        path.unlink()
    best, spread = fastest({version: times[version] for version in ("numpy", *NUMBA_VERSIONS) if version in times})
    peers = {"the faster of NumPy and Numba" if options.numba else "NumPy": spread, "NumPy": times["numpy"]}
    note = f"best peer {best}; first call {digits(ours['first'])} s; {digits(memory)} of NumPy's memory"
    row = Row(name, times["outboard"], peers | ({"JAX": times["jax"]} if "jax" in times else {}), note=note)
    row.threads = options.threads
    return row, ours["first"], memory


def summary(found, refused, options):
    rows, first_calls, memories = zip(*found, strict=True)
    title, is_the_target = (
        f"NPBench {options.preset}, {options.threads} thread{'s' * (options.threads > 1)}",
        (options.preset, options.threads) == ("S", 1),
    )
    count = f"{len(rows)} of {len(rows) + len(refused)} programs run"
    memory = f"{digits(statistics.geometric_mean(memories))} of NumPy's memory, at most {digits(max(memories))}"
    ratios = sorted((next(iter(row.ratios.values())), row.name) for row in rows)
    losses = "below 0.9: " + (", ".join(f"{name} {ratio:.2f}" for ratio, name in ratios if ratio < 0.9) or "none")
    yield mean_of(title, rows, target=TARGET if is_the_target else None, note=f"{count}; {memory}; {losses}")
    for peer in ("NumPy", "JAX") if options.numba else ("JAX",):
        if own := [Row(r.name, r.ours, {peer: r.peers[peer]}, threads=r.threads) for r in rows if peer in r.peers]:
            yield mean_of(f"{title}, against {peer}", own, note=f"{len(own)} programs")
    if is_the_target:
        yield Row("NPBench, first call", Spread.of(first_calls), limit=FIRST_CALL_SECONDS)


def main():
    parser = parser_for(__doc__, rounds=3)
    parser.add_argument("npbench", type=Path, help="a checkout of NPBench")
    parser.add_argument("--numba", help="a Python that has Numba and SciPy")
    parser.add_argument("--jax", help="a Python that has JAX")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L", "paper"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    parser.add_argument("--summary", action="store_true", help="leave out the row of each program")
    parser.add_argument("--work", type=Path, default=Path(".bench"), help="keeps what Numba has compiled")
    options = parser.parse_args()
    options.work, names = (
        options.work.absolute(),
        sorted(path.stem for path in options.npbench.glob("bench_info/*.json")),
    )
    if not names or set(options.only or ()) - set(names):
        parser.error(f"the programs in {options.npbench}/bench_info are: {', '.join(names) or 'none'}")
    found, refused = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only or names:
            if isinstance(outcome := measure(name, options, Path(folder)), str):
                refused.append(name)
                print(f"{name} does not run: {outcome}", file=sys.stderr)
            else:
                found.append(outcome)
                report([] if options.summary else outcome[:1], options)
    report(summary(found, refused, options) if found else [], options)


if __name__ == "__main__":
    main()
