"""CUDA C++, for NVRTC, hiprtc and the emulator alike.

A stage is a template, and takes its parameters as one struct of 8-byte fields. cuda_entries.py instantiates it.
"""

from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.gpu_program import ALIGNED, READ_ONLY
from outboard.compiler.printers.cpu import START_OF_KERNEL, header
from outboard.compiler.printers.gpu import GpuPrinter

_GEOMETRY = "threadIdx.x blockDim.x blockIdx.x gridDim.x shared_memory OB_WARP_SIZE".split()


class CudaPrinter(GpuPrinter):
    geometry = dict(zip([*ops.GEOMETRY, ops.WARP_SIZE], _GEOMETRY, strict=True))

    @staticmethod
    def module(functions: str, uses_math: bool) -> str:
        headers = ["types.hpp", "cuda.hpp", "gpu_scalar.hpp", "cuda_memory.hpp", *["gpu_math.hpp"] * uses_math]
        return "".join(map(header, headers)) + START_OF_KERNEL + functions

    def text(self) -> str:
        self.line(f"struct {self.entry}_arguments {{ {'; '.join(self.declarations)}; }};")
        head = f"template <class Facts> OB_INLINE void {self.entry}_body(const {self.entry}_arguments& arguments)"
        with self.braces(head):
            for parameter, declaration in zip(self.kernel.parameters, self.declarations, strict=True):
                self.line(f"{declaration} = arguments.{self.names[parameter]};")
            self.body(self.kernel.body)
        return "\n".join([*self.lines, ""])

    def fact(self, name: str) -> str:
        self.facts.add(name)
        return f"Facts::{name}"

    def operation(self, node: ir.Op) -> str:
        return "{}.part[{}]".format(*self.values(node)) if node.opcode is ops.SLICE else super().operation(node)

    def print_fact(self, node: gpu_ir.Fact) -> None:
        self.define(node, self.fact(node.name))

    def print_argumentload(self, node: gpu_ir.ArgumentLoad) -> None:
        is_read_only = self.fact(READ_ONLY(node.array)) if node.may_be_read_only else "false"
        if node.width == 1:
            self.define(node, f"ob::load<{is_read_only}>(&{self.element(node)})")
        else:
            load = f"ob::load_run<{node.width}, {is_read_only}, {self.fact(ALIGNED(node.array))}>"
            self.line(
                f"ob::Run<{self.type_name(node.type)}, {node.width}> {self.name(node)} = {load}(&{self.element(node)});"
            )

    def print_argumentstore(self, node: gpu_ir.ArgumentStore) -> None:
        store = f"ob::store_run<{len(node.values)}, {self.fact(ALIGNED(node.array))}>"
        values = ", ".join(f"({self.type_name(node.type)}){value}" for value in self.values(node)[2:])
        self.line(f"{store}(&{self.element(node)}, {{{{{values}}}}});")

    def print_for(self, node: ir.For) -> None:
        if not isinstance(node.args[2], ir.Const):  # to unroll, each thread would first divide to count its rounds
            self.line("#pragma unroll 1")
        super().print_for(node)

    def print_barrier(self, node: gpu_ir.Barrier) -> None:
        self.line("__syncthreads();")

    def print_shuffle(self, node: gpu_ir.Shuffle) -> None:
        self.define(node, f"ob::shuffle_down({', '.join(self.values(node))})")
