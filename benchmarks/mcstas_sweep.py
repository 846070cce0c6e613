"""Run each example that McStas ships through McStas and through outboard, and compare every monitor.

    python benchmarks/mcstas_sweep.py MCSTAS_PREFIX CACHE [NAME ...] [--again] [--host-only] [--page FILE]

Answers and verdicts are kept under CACHE, so a sweep can be stopped and resumed. `--again` repeats the examples that
did not agree. A data set agrees if its intensity, and the mean and width of its histogram, lie within five standard
errors of McStas's. One that does not is tried once more, with eight times the rays, before it is called wrong.
"""

import argparse
import contextlib
import json
import math
import re
import shutil
import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

from mcstas_reference import Example, Failure, McStas, examples, execute, read_data

SIGMAS = 5
BEGIN = "<!-- benchmarks/mcstas_sweep.py writes from here -->"
_SHOWN_TYPES = 4
AGREE, REFUSED, NO_REFERENCE, NO_MONITOR, WRONG, BROKEN = (
    "agree",
    "refused by name",
    "McStas fails or is too slow",
    "McStas counts nothing to compare",
    "DISAGREE",
    "FAILED",
)


def keyed(run: list[dict]) -> dict[tuple, dict]:
    """Histograms by their instance, shape, and number among the like. Event lists have no totals in McStas."""
    seen, found = Counter(), {}
    for data in run:
        if data["type"].startswith("array"):
            seen[key := (data["component"], data["type"].replace(" ", ""))] += 1
            found[*key, seen[key]] = data
    return found


def scatter(runs: list[dict], name: str) -> float:
    return statistics.stdev(run[name] for run in runs) if len(runs) > 1 else 0.0


def error(runs: list[dict]) -> float:
    """Of the intensity of one run. ERR is too small under SPLIT, and the scatter of a few seeds may be so by chance."""
    return max(math.sqrt(statistics.fmean(run["ERR"] ** 2 for run in runs)), scatter(runs, "I"))


def differences(theirs: list[dict], ours: list[dict], ratio: float) -> list[str]:
    """Of one data set over several runs. Each of our runs has `ratio` times the rays of each of theirs."""

    def gap(name: str, their_error: float, our_error: float, slack: float) -> list[str]:
        a, b = (statistics.fmean(run[name] for run in runs) for runs in (theirs, ours))
        our_error = max(our_error, their_error / math.sqrt(ratio))
        sigma = math.sqrt(their_error**2 / len(theirs) + our_error**2 / len(ours))
        return (
            [] if abs(a - b) <= SIGMAS * sigma + slack + 2e-5 * abs(a) else [f"{name} {b:.5g} for {a:.5g}±{sigma:.2g}"]
        )

    if not all(math.isfinite(run["I"]) and math.isfinite(run["ERR"]) for run in (*theirs, *ours)):
        return [] if not math.isfinite(theirs[0]["I"] + theirs[0]["ERR"]) else ["not finite"]
    found = gap("I", error(theirs), error(ours), 0)
    if found or any(not run["I"] or error(runs) > 0.1 * abs(run["I"]) for runs in (theirs, ours) for run in runs):
        return found
    for name, width in (("X0", "dX"), ("dX", "dX"), ("Y0", "dY"), ("dY", "dY")):
        if all(name in run for run in (*theirs, *ours)):
            floors = [runs[0][width] * error(runs) / abs(runs[0]["I"]) for runs in (theirs, ours)]
            errors = [max(floor, scatter(runs, name)) for floor, runs in zip(floors, (theirs, ours), strict=True)]
            found += gap(name, *errors, 1e-6 * abs(theirs[0][name.replace("d", "")[0] + "0"]))
    return found


def compare(theirs: list[list[dict]], ours: list[list[dict]], ratio: float) -> list[str]:
    a, b = [keyed(run) for run in theirs], [keyed(run) for run in ours]
    # Of two monitors that name one file, McStas lists the first. We give the second a number.
    files = {Path(data["filename"]).stem for data in theirs[0]}
    extra = [key for key, data in b[0].items() if re.sub(r"_?\d+$", "", Path(data["filename"]).stem) not in files]
    found = [f"{key[0]} {key[1]}: only ours has it" for key in extra if all(key not in run for run in a)]
    for key in a[0]:
        pairs = [[run[key] for run in runs if key in run] for runs in (a, b)]
        gaps = differences(*pairs, ratio) if pairs[1] else ["missing"]
        found += [f"{key[0]} {key[1]}: {', '.join(gaps)}"] if gaps else []
    return found


def on_host(instances: list[dict]) -> list[str]:
    return sorted({instance["type"] for instance in instances if not instance["native"]})


def page(verdicts: dict[str, dict]) -> str:
    """The tables of docs/neutron-examples.md. Examples that fared alike share a row."""
    counts = Counter(found["verdict"] for found in verdicts.values())
    whole = sum(found.get("on_host") == [] for found in verdicts.values())
    lines = [BEGIN, "", "| Examples | Outcome |", "| --- | --- |"]
    lines += [f"| {count} | {verdict} |" for verdict, count in counts.most_common()]
    lines += [f"| {whole} | ran wholly on the device |", "", "| Outcome | Ran as C | Examples |", "| --- | --- | --- |"]
    alike = defaultdict(list)
    for name, found in sorted(verdicts.items(), key=lambda item: item[0].lower()):
        types = [each for each in found.get("on_host", []) if each not in ("Arm", "Progress_bar")] or found.get(
            "on_host", []
        )
        types = ["Union"] if "Union_master" in types else types
        shown = ", ".join(types[:_SHOWN_TYPES]) + f" and {len(types) - _SHOWN_TYPES} more" * (len(types) > _SHOWN_TYPES)
        alike[found["verdict"], shown or ("nothing" if "on_host" in found else "")].append(name)
    for (verdict, shown), names in sorted(alike.items(), key=lambda item: (-counts[item[0][0]], -len(item[1]))):
        lines.append(f"| {verdict} | {shown} | {', '.join(names)} |")
    return "\n".join([*lines, ""])


class Sweep:
    def __init__(self, prefix: Path, cache: Path, flags: list[str]) -> None:
        self.mcstas, self.flags = McStas(prefix, cache), flags
        self.folder = cache / "".join(["outboard", *flags])

    def ours(self, example: Example, rays: int, seeds: range) -> tuple[list[list[dict]], list[dict]]:
        folder, runs = example.copy_to(self.folder / example.name), []
        for seed in seeds:
            command = [sys.executable, "-m", "outboard", "neutron", "run", example.path.name, *example.arguments]
            command += ["-n", str(rays), "-s", str(seed), "-d", f"ob.{seed}", "--device", "cpu", "--json", *self.flags]
            printed = execute(command, folder, self.mcstas.environment, 200)[0]
            runs.append(read_data(folder / f"ob.{seed}"))
        shutil.rmtree(folder)
        return runs, json.JSONDecoder().raw_decode(printed)[0]["instances"]

    def judge(self, example: Example) -> dict:
        if example.runs_commands:
            return {"verdict": REFUSED, "detail": "it has a SHELL line, so it is not run"}
        theirs = self.mcstas.answers(example, 1)
        if "failure" in theirs:
            return {"verdict": NO_REFERENCE, "detail": theirs["failure"]}
        if not any(data["N"] for run in theirs["runs"] for data in keyed(run).values()):
            with contextlib.suppress(Failure):
                return {
                    "verdict": NO_MONITOR,
                    "detail": "",
                    "on_host": on_host(self.ours(example, 1000, range(1, 2))[1]),
                }
            return {"verdict": NO_MONITOR, "detail": ""}
        try:
            ratio = 2
            ours, instances = self.ours(example, theirs["rays"] * ratio, range(1, 2))
            gaps = compare(theirs["runs"], ours, ratio)
            if gaps and "failure" not in (longer := self.mcstas.answers(example, 8)):
                theirs = longer  # equal ray counts this time, since a few sources do not divide by the count
                gaps = compare(theirs["runs"], self.ours(example, theirs["rays"], range(2, 6))[0], 1)
        except Failure as failure:
            refused = str(failure).startswith("exit status 2") and "crashed" not in str(failure)
            return {"verdict": REFUSED if refused else BROKEN, "detail": str(failure)}
        return {
            "verdict": WRONG if gaps else AGREE,
            "detail": "; ".join(gaps),
            "on_host": on_host(instances),
        }

    def verdict(self, example: Example, repeat: bool, again: bool) -> dict:
        stored = self.folder / f"{example.name}.json"
        known = json.loads(stored.read_text()) if stored.exists() else None
        if known is None or repeat or (again and known["verdict"] in (REFUSED, WRONG, BROKEN)):
            known = self.judge(example)
            stored.parent.mkdir(parents=True, exist_ok=True)
            stored.write_text(json.dumps(known))
        return known


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefix", type=Path, help="where McStas is installed: the folder with bin/ and share/")
    parser.add_argument("cache", type=Path, help="a folder outside the repository")
    parser.add_argument("names", nargs="*", help="run only these examples, whatever their last verdict")
    parser.add_argument("--again", action="store_true", help="repeat the examples that did not agree")
    parser.add_argument("--host-only", action="store_true", help="run every instance as C")
    parser.add_argument("--page", type=Path, help="write every example's outcome after this page's mark")
    given = parser.parse_intermixed_args()
    sweep = Sweep(given.prefix.resolve(), given.cache.resolve(), ["--host-only"] * given.host_only)
    counts, native, verdicts = Counter(), 0, {}
    for example in examples(sweep.mcstas.prefix):
        if given.names and example.name not in given.names:
            continue
        found = verdicts[example.name] = sweep.verdict(example, bool(given.names), given.again)
        wholly_native = found.get("on_host") == []
        counts[found["verdict"]] += 1
        native += wholly_native and found["verdict"] == AGREE
        print(f"{example.name:40} {found['verdict']}{', native' * wholly_native}  {found['detail'][:600]}", flush=True)
    print(*(f"{count:4} {verdict}" for verdict, count in counts.most_common()), sep="\n")
    print(f"{native:4} of those that agree ran wholly on the device")
    if given.page:
        given.page.write_text(given.page.read_text("utf-8").partition(BEGIN)[0] + page(verdicts), "utf-8")
    return int(bool(counts[WRONG] or counts[BROKEN]))


if __name__ == "__main__":
    sys.exit(main())
