"""McStas's own answers for its shipped examples, kept on disk for `mcstas_sweep.py`.

Each example runs with several seeds, because the scatter between seeds is the only honest error under SPLIT.
Time limits count processor time, so a busy machine gives the same verdicts.
"""

import json
import math
import os
import re
import resource
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import filelock

# McStas seeds ray i by i * (seed + 1), so seed + 1 are primes above any ray count used here.
SEEDS = [prime - 1 for prime in (1000000007, 1000000009, 1000000021, 1000000033, 1000000087, 1000000093, 1000000097,
                                 1000000103, 1000000123, 1000000181)]  # fmt: skip
CPU_LIMIT = 150
_MOST_COPIES = 3 * 10**7
_SPLIT = re.compile(r"^\s*SPLIT\s+(\d+)", re.MULTILINE)
_OWN_COUNT = re.compile(r"\bmcset_ncount\b")
_COMMAND = re.compile(r'\bSHELL\s*"|\bCMD\(', re.IGNORECASE)
_SLOW = re.compile(
    r"=\s*(Union_|Isotropic_Sqw|Magnon|Phonon|Single_\w*crystal_?\w+|SANS\w*PDB|SANSNano)|%include.*instr"
)
_NUMBER = r"[-+]?(?:\d[\d.]*(?:e[-+]?\d+)?|nan|inf)"


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Example:
    path: Path
    resources: Path

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def text(self) -> str:
        return self.path.read_text(encoding="latin-1")

    @property
    def arguments(self) -> list[str]:
        """The parameters and gravity flag of the first %Example line."""
        line = re.search(r"%Example:(.*?)Detector:", self.text)
        words = shlex.split(line[1]) if line else []
        return [word for word in words if re.match(r"\w+=", word) or word in ("-g", "--gravitation")]

    @property
    def runs_commands(self) -> bool:
        """Whether translating it could run a shell command, from any file that it may bring in."""
        pending, seen = [self.path, *self.path.parent.rglob("*.comp")], set()
        while pending:
            if (file := pending.pop()) in seen or not file.is_file():
                continue
            seen.add(file)
            text = file.read_text(encoding="latin-1")
            if _COMMAND.search(text):
                return True
            for name in re.findall(r'%include\s+"([^"]+)"', text):
                pending += [file.parent / name, self.resources / "examples" / name]
        return False

    def copy_to(self, folder: Path) -> Path:
        """Examples write beside themselves, so they run in a copy."""
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.path.parent, folder)
        return folder


def examples(prefix: Path) -> list[Example]:
    """The quickest first, as far as their text tells."""
    resources = prefix / "share/mcstas/resources"
    found = [Example(path, resources) for path in (resources / "examples").rglob("*.instr")]
    return sorted(found, key=lambda example: (bool(_SLOW.search(example.text)), len(example.text)))


def execute(command: list[str], folder: Path, environment: dict[str, str], limit: int) -> tuple[str, float]:
    """Its output and processor seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (limit, limit)),
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    output = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode:
        lines = output.splitlines()
        errors = [line for line in lines if re.search("error|undefined|cannot", line, re.IGNORECASE)]
        cause = " | ".join(lines[-7:] if done.returncode == 2 else errors[:3] or lines[-3:])[-900:]
        raise Failure("too slow" if seconds > 0.95 * limit else f"exit status {done.returncode}: {cause}")
    return output, seconds


def read_data(folder: Path) -> list[dict]:
    """Each data set of a mccode.sim: its component, type, totals, and the moments of its histogram."""
    data = []
    for block in (folder / "mccode.sim").read_text(encoding="latin-1").split("begin data")[1:]:
        keys = dict(re.findall(r"^\s*(\w+): *(.*)$", block, re.MULTILINE))
        if len(values := keys.get("values", "").split()) == 3:
            moments = re.findall(rf"(\w+)=({_NUMBER})", keys.get("statistics", ""))
            numbers = dict(zip(("I", "ERR", "N"), values, strict=True)) | dict(moments)
            numbers["ERR"] = keys.get("Honest_ERR", numbers["ERR"])
            names = {key: keys.get(key, "") for key in ("component", "type", "filename")}
            data.append(names | {key: float(value) for key, value in numbers.items()})
    return data


class McStas:
    def __init__(self, prefix: Path, cache: Path) -> None:
        self.prefix, self.cache = prefix, cache
        path = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.environment = {"MCSTAS": str(prefix / "share/mcstas/resources"), "PATH": path}

    def build(self, example: Example, flags: tuple[str, ...] = ("-Og", "-fwhole-program"), compiler: str = "") -> Path:
        if example.runs_commands:
            raise Failure("it has a SHELL or CMD line, so it is never run")
        folder = example.copy_to(self.cache / "mcstas" / example.name)
        translate = ["mcstas", "-I", str(example.resources / "examples"), "-o", "mc.c", example.path.name]
        output, _ = execute(translate, folder, self.environment, CPU_LIMIT)
        needs = "".join(re.findall(r"^CFLAGS=(.*)", output, re.MULTILINE)[:1])
        for name, library in {"NCRYSTAL": "-lNCrystal", "MCPL": "-lmcpl", "GSL": "-lgsl -lgslcblas"}.items():
            needs = needs.replace(f"@{name}FLAGS@", library)
        lib = self.prefix / "lib"
        libraries = [f"-I{self.prefix / 'include'}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lm"]
        command = [compiler or shutil.which("gcc"), "-std=c99", "-w", *flags, "mc.c", "-o", "mc.out"]
        execute([*command, *re.sub(r"@\w+FLAGS@", "", needs).split(), *libraries], folder, self.environment, 300)
        (folder / "mc.c").unlink()
        return folder

    def run(
        self, example: Example, folder: Path, rays: int, seed: int, limit: int = CPU_LIMIT
    ) -> tuple[list[dict], float]:
        shutil.rmtree(folder / "mc.data", ignore_errors=True)
        parameters = example.arguments if any("=" in word for word in example.arguments) else [*example.arguments, "-y"]
        command = ["./mc.out", "-n", str(rays), "-s", str(seed), "-d", "mc.data", *parameters]
        output, seconds = execute(command, folder, self.environment, limit)
        if "TRACE end" not in output and "Detector:" not in output:
            raise Failure("it stops before the end: " + " | ".join(output.splitlines()[-3:])[:400])
        data = read_data(folder / "mc.data")
        shutil.rmtree(folder / "mc.data")
        return data, seconds

    def answers(self, example: Example, seconds: float) -> dict:
        """Runs that take about `seconds` in all: `{"rays": per run, "runs": [...]}`, or `{"failure": why}`."""
        stored = self.cache / "answers" / f"{example.name}-{seconds:g}.json"
        stored.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(stored.with_name(f"{example.name}.lock")):
            if not stored.exists():
                try:
                    found = self._measure(example, seconds)
                except Failure as failure:
                    found = {"failure": str(failure)}
                stored.write_text(json.dumps(found))
        return json.loads(stored.read_text())

    def _measure(self, example: Example, seconds: float) -> dict:
        folder = self.cache / "mcstas" / example.name
        if not (folder / "mc.out").exists():
            self.build(example)
        rays = 100
        if _OWN_COUNT.search(example.text):  # perhaps 1e8, for which an optimised program is worth building
            data, spent = self.run(example, self.build(example, ("-O2",)), rays, SEEDS[0], 10 * CPU_LIMIT)
            if spent > 30 * seconds:
                return {"rays": rays, "runs": [data]}
        overhead = spent = self.run(example, folder, rays, SEEDS[0])[1]
        if overhead > seconds:  # tables take long to prepare, so there is no time to probe
            copies = math.prod(map(int, _SPLIT.findall(example.text)))
            rays = int(seconds * min(30_000, max(_MOST_COPIES // copies, 100)))
            return {"rays": rays, "runs": [self.run(example, folder, rays, seed)[0] for seed in SEEDS[:2]]}
        count = (5 if seconds <= 1 else len(SEEDS)) if overhead < 0.2 * seconds else 3
        share = 0.6 * seconds / count
        while spent - overhead < share / 8 and rays < 50_000:
            rays *= 30
            spent = self.run(example, folder, rays, SEEDS[0])[1]
        rays = int(min(max(rays * share / max(spent - overhead, 1e-3), 100), 300_000 * seconds))
        return {"rays": rays, "runs": [self.run(example, folder, rays, seed)[0] for seed in SEEDS[:count]]}
