"""What CUDA and OpenMP offload share, beyond `CLikePrinter`."""

import math
import struct
from abc import ABC, abstractmethod

from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.printers.clike import CLikePrinter, identifier


class GpuPrinter(CLikePrinter, ABC):
    """Prints one stage."""

    geometry: dict[ops.Opcode, str]  # how each of ops.GEOMETRY is spelled

    def __init__(self, stage: gpu_ir.Stage, number: int) -> None:
        super().__init__(stage.kernel)
        self.stage = stage
        self.entry = f"kernel_{identifier(stage.kernel.name)}_{number}"
        self.uses_math = False
        self.facts: set[str] = set()  # that the text asks about
        self.declarations = [
            f"{self.type_name(given.type)} {self.name(given, 'p')}" for given in stage.kernel.parameters
        ]

    @abstractmethod
    def text(self) -> str: ...

    @staticmethod
    @abstractmethod
    def module(functions: str, uses_math: bool) -> str:
        """A whole source file around the stages' functions."""

    def constant(self, constant: ir.Const) -> str:
        if constant.type.kind != "f" or math.isfinite(constant.value):
            return super().constant(constant)
        (bits,) = struct.unpack("=Q", struct.pack("=d", constant.value))  # NVRTC has no name for infinity or NaN
        return f"({self.type_name(constant.type)})ob::bitcast<f64>({bits:#x}ull)"

    def operation(self, node: ir.Op) -> str:
        if node.opcode in self.geometry:
            return self.geometry[node.opcode]
        self.uses_math |= node.opcode.is_math
        if node.type.is_integer and node.opcode in (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.SHL):
            # These compilers have no -fwrapv, and C promises that only unsigned numbers wrap.
            args = [f"(u{max(node.type.bits, 32)}){arg}" for arg in self.values(node)]
            return f"-{args[0]}" if node.opcode is ops.NEG else f" {node.opcode.symbol} ".join(args)
        return super().operation(node)

    def print_divergent(self, node: gpu_ir.Divergent) -> None:
        with self.braces(""):
            self.body(node.bodies[0])
