"""C++ with OpenMP target offload.

A stage's entry point takes an `ob::Launch` from omp.hpp and its parameters as 8-byte slots. They enter the region as
scalars, so nothing is mapped. The runtime may start fewer teams and threads than were asked for, so each real team
plays several of the launch's teams in turn. The entry point returns the stage's signature, which the region must have
added to the ledger; that tells this kernel from any other that the runtime might run in its place.
"""

import hashlib

from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.printers.cpu import START_OF_KERNEL, header
from outboard.compiler.printers.gpu import GpuPrinter


class OmpPrinter(GpuPrinter):
    geometry = {opcode: f"where.{opcode.name}" for opcode in ops.GEOMETRY}

    @staticmethod
    def module(functions: str, uses_math: bool) -> str:
        headers = ["types.hpp", "omp.hpp", "gpu_scalar.hpp", *["gpu_math.hpp"] * uses_math]
        device_code = f"#pragma omp declare target\n{''.join(map(header, headers))}#pragma omp end declare target\n"
        return "#include <math.h>\n" * uses_math + "#include <omp.h>\n" + device_code + START_OF_KERNEL + functions

    def text(self) -> str:
        function = f"{self.entry}_thread"
        self.line("#pragma omp declare target")
        with self.braces(f"static inline void {function}(ob::Where where, {', '.join(self.declarations)})"):
            self.body(self.kernel.body)
        self.line("#pragma omp end declare target")
        # The runtime knows a region by its function's name, and confuses two libraries that share one.
        signature = hashlib.sha256("\n".join(self.lines).encode()).hexdigest()[:15]
        self.entry += f"_{signature}"
        with self.braces(f'extern "C" u64 {self.entry}(ob::Launch* launch, const i64* slots)'):
            self._region(function, f"0x{signature}ull")
        return "\n".join([*self.lines, ""])

    def _region(self, function: str, signature: str) -> None:
        parameters = self.kernel.parameters
        arguments = ", ".join(f"ob::bitcast<{self.type_name(p.type)}>(s{k})" for k, p in enumerate(parameters))
        self.line(f"i64 {', '.join(f's{k} = slots[{k}]' for k in range(len(parameters)))};")
        self.line("i64 teams = launch->teams, ledger = launch->ledger, alarm = (i64)&launch->ran_on_host;")
        self.line("int device = launch->device, started = launch->started, threads = launch->team_size;")
        self.line("#pragma omp target teams device(device) num_teams(started) thread_limit(threads)")
        with self.braces(""):
            if words := self.stage.shared_bytes // 8:
                self.line(f"u64 shared[{words}];")
            self.line("#pragma omp parallel num_threads(threads)")
            with self.braces(f"if (ob::sign(ledger, alarm, {signature}))"):
                with self.braces("for (i64 team = omp_get_team_num(); team < teams; team += omp_get_num_teams())"):
                    shared = "(char*)shared" if words else "nullptr"
                    self.line(f"{function}(ob::where(team, teams, {shared}), {arguments});")
                    if words:
                        self.line("#pragma omp barrier")
        self.line(f"return {signature};")

    def operation(self, node: ir.Op) -> str:
        if node.opcode is ops.CAST and (node.args[0].type.kind, node.type.kind) == ("i", "f"):
            return f"ob::from_signed<{self.type_name(node.type)}>({self.value(node.args[0])})"
        return super().operation(node)

    def print_barrier(self, node: gpu_ir.Barrier) -> None:
        self.line("#pragma omp barrier")
