"""One version of one NPBench program, for npbench.py. It needs only NumPy and the version's own framework.

It prints a line of JSON about the first call, then answers each line of input with the seconds of a further call.
"""

import ast
import importlib.util
import json
import sys
import time
from pathlib import Path

import numpy as np

_LEAST_SECONDS = 0.03  # a short program is called this long, and gives its best time


def module_at(path):
    spec = importlib.util.spec_from_file_location(f"npbench_{path.stem}", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def decorated(path, entry, folder):
    """A copy of the NumPy version, with a decorator on each function."""
    lines = path.read_text(encoding="utf-8").splitlines()
    for node in reversed(ast.parse("\n".join(lines)).body):
        if isinstance(node, ast.FunctionDef):
            lines.insert(node.lineno - 1, "@ob.kernel" if node.name == entry else "@ob.func")
    (copy := folder / f"{path.stem}_decorated.py").write_text("\n".join(["import outboard as ob", *lines, ""]), "utf-8")
    return copy


class Program:
    def __init__(self, root, name, preset, version, work, device):
        info = json.loads((root / f"bench_info/{name}.json").read_text(encoding="utf-8"))["benchmark"]
        stem = root / "npbench/benchmarks" / info["relative_path"] / info["module_name"]
        self.tolerance, self.version, values = info.get("norm_error", 1e-5), version, dict(info["parameters"][preset])
        if init := info.get("init"):
            np.random.seed(1)
            made = getattr(module_at(stem.with_suffix(".py")), init["func_name"])(*map(values.get, init["input_args"]))
            values.update(zip(init["output_args"], made if init["output_args"][1:] else [made], strict=True))
        self.inputs = [values[key] for key in info["input_args"]]
        path = Path(f"{stem}_{'numpy' if version == 'outboard' else version}.py")
        self.place, self.wait = lambda x: x.copy("K"), lambda result: None
        if version == "outboard":
            import outboard as ob

            path, chosen = decorated(path, info["func_name"], work), ob.device(device)
            self.place, self.wait = self.place if device == "cpu" else chosen.array, lambda _: chosen.synchronize()
        elif version.startswith("jax"):
            import jax

            jax.config.update("jax_enable_x64", True)
            self.place, self.wait = lambda x: jax.block_until_ready(jax.numpy.array(x)), jax.block_until_ready
        module = module_at(path)
        for member in vars(module).values() if version.startswith("numba") else ():
            if hasattr(member, "enable_caching"):
                member.enable_caching()
        self.function = getattr(module, info["func_name"])

    def arguments(self):
        return [self.place(value) if isinstance(value, np.ndarray) else value for value in self.inputs]

    def call(self, arguments):
        began = time.perf_counter()
        self.wait(result := self.function(*arguments))
        return time.perf_counter() - began, result

    def best(self):
        seconds, began = [], time.perf_counter()
        while len(seconds) < 2 and sum(seconds) < 1 or time.perf_counter() - began < _LEAST_SECONDS:
            seconds.append(self.call(self.arguments())[0])
        return min(seconds)


def on_host(values):
    return [np.asarray(value.numpy() if hasattr(value, "numpy") else value) for value in values]


def outputs_of(result, arguments):
    returned = () if result is None else result if isinstance(result, tuple) else (result,)
    return on_host([*returned, *(value for value in arguments if hasattr(value, "shape"))])


def nudged_outputs(program):
    arguments = program.arguments()
    for array in (each for each in arguments if isinstance(each, np.ndarray) and each.dtype.kind == "f"):
        array.flat[0] = np.nextafter(array.flat[0], np.inf)
    return outputs_of(program.call(arguments)[1], arguments)


def error_of(found, expected):
    """Relative, in the norm. NaN must stand where NumPy has it."""
    if found.shape != expected.shape or not np.array_equal(found != found, expected != expected):
        return np.inf
    found, expected = (np.nan_to_num(each.astype(np.result_type(each, float))) for each in (found, expected))
    return float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1))


def resident(field):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith(field))


def main():
    root, name, preset, version, work, device = sys.argv[1:]
    stored = Path(work) / f"{name}_{preset}.npz"
    try:
        program = Program(Path(root), name, preset, version, Path(work), device)
        seconds, result = program.call(arguments := program.arguments())
    except Exception as error:  # a framework's way to refuse a program
        print(json.dumps({"refused": f"{type(error).__name__}: {error}"[:600]}), flush=True)
        return
    outputs = outputs_of(result, arguments)
    if version == "numpy":
        np.savez(stored, *outputs)
    # JAX changes no argument, and returns them in an order of its own. Its results are not compared.
    pairs = [] if version.startswith("jax") else list(zip(outputs, np.load(stored).values(), strict=False))
    wrong = [k for k, pair in enumerate(pairs) if error_of(*pair) > program.tolerance]
    if wrong:  # an answer that NumPy itself loses with the inputs' last bit, as in a chaotic orbit, tests nothing
        nudged = nudged_outputs(Program(Path(root), name, preset, "numpy", Path(work), device))
        is_right = all(error_of(nudged[k], pairs[k][1]) > program.tolerance for k in wrong)
    else:
        is_right = True
    is_right &= version != "outboard" or all(found.dtype == expected.dtype for found, expected in pairs)
    del result, outputs, pairs
    print(json.dumps({"first": seconds, "is_right": is_right, "chaotic": len(wrong)}), flush=True)
    for line in sys.stdin:
        if line.strip() == "memory":  # at the peak of one call, with the inputs
            arguments = program.arguments()
            Path("/proc/self/clear_refs").write_text("5")
            program.call(arguments)
            print(resident("VmHWM"), flush=True)
        else:
            print(program.best(), flush=True)


if __name__ == "__main__":
    main()
