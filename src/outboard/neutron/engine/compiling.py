"""Compiles a route's kernels before it runs, several at a time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from typing import Any

from outboard.neutron.engine import kernels
from outboard.neutron.engine.batches import Batch
from outboard.neutron.engine.stages import Deal, Split, Stage, visits_of

_COMPILERS = 3  # threads: while one waits for the C++ compiler, another runs ours


def _shape(value: Any) -> Any:
    """Equal for values that share a kernel."""
    if is_dataclass(value):
        return type(value), *(_shape(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, tuple):
        return tuple(map(_shape, value))
    return value if callable(value) else type(value)


def compile_kernels(stages: list[Stage], batch: Batch) -> None:
    visits = {_shape(visit): visit for stage in stages for visit in visits_of(stage).values()}
    jobs: list[tuple[Any, ...]] = [(kernels.step, visit, 1, batch, 1, 0, 1, 0, 0) for visit in visits.values()]
    jobs += [(kernels.copy_listed, batch, 1, 0, batch, 0, 1, 0, 1), (kernels.list_living, batch, 1, 1, False)]
    if any(isinstance(stage, Split | Deal) and stage.count > 1 for stage in stages):
        jobs += [(kernels.unbundle, batch, 1, 0, batch, 0, 1, 1, 0, 1)]
    if any(isinstance(stage, Split) for stage in stages):
        jobs += [(kernels.bundle, batch, 1, 1, 1)]
    if any(isinstance(stage, Deal) for stage in stages):
        jobs += [(kernels.deal, batch, 1, 1, 1, 1, 1), (kernels.list_dealt, batch, 1, 1, 0, 1)]
    with ThreadPoolExecutor(_COMPILERS) as pool:
        list(pool.map(lambda job: job[0].compile(*job[1:]), jobs))
