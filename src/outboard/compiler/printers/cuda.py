"""CUDA C++, for NVRTC and for the emulator alike. A stage takes its parameters as one struct of 8-byte fields."""

from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE
from outboard.compiler.printers.cpu import START_OF_KERNEL, header
from outboard.compiler.printers.gpu import GpuPrinter


class CudaPrinter(GpuPrinter):
    geometry = dict(zip(ops.GEOMETRY, "threadIdx.x blockDim.x blockIdx.x gridDim.x shared_memory".split(), strict=True))

    @staticmethod
    def module(functions: str, uses_math: bool) -> str:
        headers = ["types.hpp", "cuda.hpp", "gpu_scalar.hpp", *["gpu_math.hpp"] * uses_math]
        return "".join(map(header, headers)) + START_OF_KERNEL + functions

    def text(self) -> str:
        self.line(f"struct {self.entry}_arguments {{ {'; '.join(self.declarations)}; }};")
        head = f'extern "C" __global__ void __launch_bounds__({MAX_TEAM_SIZE})'
        with self.braces(f"{head} {self.entry}(const {self.entry}_arguments arguments)"):
            for parameter, declaration in zip(self.kernel.parameters, self.declarations, strict=True):
                self.line(f"{declaration} = arguments.{self.names[parameter]};")
            self.body(self.kernel.body)
        return "\n".join([*self.lines, ""])

    def print_for(self, node: ir.For) -> None:
        if not isinstance(node.args[2], ir.Const):  # to unroll, each thread would first divide to count its rounds
            self.line("#pragma unroll 1")
        super().print_for(node)

    def print_barrier(self, node: gpu_ir.Barrier) -> None:
        self.line("__syncthreads();")

    def print_shuffle(self, node: gpu_ir.Shuffle) -> None:
        self.define(node, f"__shfl_down_sync(0xffffffffu, {', '.join(self.values(node))})")
