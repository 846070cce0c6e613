"""The verifier, on which every other test of a pass relies, refuses each kind of illegal IR."""

from dataclasses import replace

import pytest
from compiler.ir_support import front_end

import outboard as ob
from outboard.compiler.diagnostics import InternalError
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.scalars import BOOL, F64, I64, Scalar
from outboard.compiler.ir.verify import verify

ONE, HALF, TRUE = ir.Const(I64, 1), ir.Const(F64, 0.5), ir.Const(BOOL, True)
SUM = ir.Op(opcode=ops.ADD, args=(ONE, ONE), type=I64)
USE = ir.Op(opcode=ops.NEG, args=(SUM,), type=I64)
COUNT, END, INDEX = ir.Variable(I64, "count"), ir.Label("end"), ir.Parameter(type=I64)
DECLARE, EXIT = ir.Declare(variables=[COUNT]), ir.Exit(label=END)


@ob.kernel
def nothing():
    pass


def branch(then, otherwise=()):
    return ir.If(args=(TRUE,), bodies=(list(then), list(otherwise)))


def block(*body):
    return ir.Block(label=END, bodies=(list(body),))


def loop(*body):
    return ir.Parallel(kind="parallel", args=(ONE,), indices=[INDEX], bodies=(list(body),))


def verified(body):
    verify(replace(front_end(nothing), body=body), "my_pass")


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ([USE, SUM], "out of scope"),
        ([branch([SUM]), USE], "out of scope"),
        ([branch([SUM], [USE])], "out of scope"),
        ([loop(), ir.Op(opcode=ops.NEG, args=(INDEX,), type=I64)], "out of scope"),
        ([branch([DECLARE]), ir.Read(variable=COUNT, type=I64)], "out of scope"),
        ([ir.Assign(variables=[COUNT], args=(ONE,))], "out of scope"),
        ([block(), EXIT], "out of scope"),
        ([block(loop(EXIT))], "out of scope"),
        ([block(EXIT, SUM)], "followed by dead code"),
        ([DECLARE, ir.Assign(variables=[COUNT], args=(HALF,))], "changes a variable's type"),
        ([ir.If(args=(ONE,), bodies=([], []))], "needs one bool"),
        ([ir.Load(args=(ONE, ONE), type=F64)], "wrong types"),
        ([ir.Fail(number=0, args=(HALF,))], "64-bit words"),
        ([replace(SUM, args=(ONE,))], "wrong number of arguments"),
        ([replace(SUM, width=4)], "mixes widths"),
        ([replace(SUM, args=(ONE, HALF))], "mixes types"),
        ([replace(SUM, type=F64)], "mixes types"),
        ([ir.Op(opcode=ops.LT, args=(ONE, HALF))], "mixes types"),
        ([ir.Op(opcode=ops.SELECT, args=(TRUE, ONE, HALF), type=I64)], "mixes types"),
        ([replace(SUM, type=Scalar("c", 128))], "only the front end may use"),
    ],
)
def test_a_fault_is_named_with_its_pass(body, fault):
    """The same nodes are legal where each follows what it uses."""
    verified([SUM, DECLARE, block(loop(USE), branch([SUM, EXIT]), USE, ir.Assign(variables=[COUNT], args=(USE,)))])
    with pytest.raises(InternalError, match=f"after my_pass, .*{fault}"):
        verified(body)
