"""A ray, as a component's `trace` sees it.

A ray is a value, so each method returns the changed ray. Once it is `absorbed` it has left the component: `scatter`,
`restore`, tallies and `set_variable` ignore it, and whatever else is done to it is discarded. So a component may run
straight on where C code would have returned.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.constants import K2V, VS2E


@ob.struct
class Context:
    """What the tracer knows of a ray, and components use only through its methods."""

    gravity: Any  # a Vec in this frame, or None without gravity
    seed: int
    stream: int
    instance: int
    origin: int
    mark: int  # its lower 32 bits count the further, identical copies that this ray stands for
    team: int  # which picks the copy of a tally that it adds to
    state: ob.Array  # [row, slot]
    slot: int
    log: Any = None  # a `trails.Log`, in a run that records where rays go

    @property
    def copies(self) -> float:
        return float(np.int32(self.mark)) + 1

    @property
    def chance(self) -> float:
        """What a gate's first half has found."""
        return float(self.state[len(self.state) - 1, self.slot])


@ob.struct
class Ray:
    """A neutron, in the component's frame. It is a value, so methods return the changed ray.

    See docs/neutron-components.md.

    Attributes:
        position, velocity, spin: Each a `Vec`; the first two are in metres and m/s.
        time, p: Seconds, and the weight.
        scattered: McStas's SCATTERED.
        absorbed: Whether it has left. Tallies then ignore it, and later changes are discarded.
    """

    position: Vec
    velocity: Vec
    time: float
    spin: Vec
    p: float
    scattered: float
    absorbed: bool
    restored: bool
    context: Context

    @property
    def speed(self) -> float:
        """In m/s."""
        return abs(self.velocity)

    @property
    def wavelength(self) -> float:
        """In Å."""
        return 2 * math.pi * K2V / self.speed

    @property
    def energy(self) -> float:
        """In meV."""
        return VS2E * (self.velocity @ self.velocity)

    def absorb(self, when: bool = True) -> Ray:
        """ABSORB: the ray ends here."""
        if self.context.log is not None:
            if when & (not self.absorbed):
                self.context.log.put_state(self.context.slot, self)
        return ob.replace(self, absorbed=self.absorbed | when)

    def scatter(self, when: bool = True) -> Ray:
        """SCATTER: counts in `scattered`, and gives the ray's line in a view a corner."""
        if self.context.log is not None:
            if when & (not self.absorbed):
                self.context.log.note_scattering(self)
        return ob.replace(self, scattered=self.scattered + (1.0 if when & (not self.absorbed) else 0.0))

    def restore(self, when: bool = True) -> Ray:
        """RESTORE_NEUTRON: the ray will leave as it came, and alive."""
        return ob.replace(self, restored=self.restored | (when & (not self.absorbed)))

    def weighted(self, factor: float) -> Ray:
        """With its weight multiplied by `factor`."""
        return ob.replace(self, p=self.p * factor)

    def moved(self, dt: float, acceleration: Any = None) -> Ray:
        """After a time of either sign, on a straight line or under an acceleration."""
        position, time = self.position + self.velocity * dt, self.time + dt
        if acceleration is None:
            return ob.replace(self, position=position, time=time)
        position = position + acceleration * (dt * dt / 2)
        return ob.replace(self, position=position, velocity=self.velocity + acceleration * dt, time=time)

    def fly(self, dt: float, backwards: bool = False) -> Ray:
        """PROP_DT. With a negative time the ray leaves, restored, unless it may go `backwards`."""
        leaves = (dt < 0) & (not backwards)
        return self.restore(leaves).absorb(leaves).moved(dt, self.context.gravity)

    def to_plane(self, axis: int = 2, backwards: bool = False) -> Ray:
        """PROP_X0, PROP_Y0 or PROP_Z0, for a constant `axis` of 0, 1 or 2. A ray that is past the plane is absorbed."""
        height, rate, gravity = self.position[axis], self.velocity[axis], self.context.gravity
        if gravity is None:
            dt = -height / rate
            return self.absorb((rate == 0) | ((dt < 0) & (not backwards))).moved(dt)._in_plane(axis)
        found, dt = first_root(gravity[axis] / 2, rate, height)
        if not found:
            return self
        return self.absorb((dt < 0) & (not backwards)).moved(dt, gravity)._in_plane(axis)

    def _in_plane(self, axis: int) -> Ray:
        x, y, z = tuple(0.0 if other == axis else self.position[other] for other in range(3))
        return ob.replace(self, position=Vec(x, y, z))

    def random(self, draw: int = 0) -> tuple[float, float, float, float]:
        """Four independent, uniform numbers in (0, 1), of 32 bits each. Each `draw` below 2^30 gives different ones."""
        context = self.context
        a, b, c, d = ob.random.bits(context.seed, context.stream, context.instance << 32 | draw)
        return _fraction(a), _fraction(b), _fraction(c), _fraction(d)

    def variable(self, row: int) -> float:
        """One of the USERVARS; `Site.variable` gives its row."""
        value: float = self.context.state[row, self.context.slot]
        return value

    def set_variable(self, row: int, value: float) -> None:
        """Sets one of the USERVARS."""
        if not self.absorbed:
            self.context.state[row, self.context.slot] = value


@ob.func
def _fraction(word: Any) -> float:
    return float(np.int32(word)) * 2.0**-32 + (0.5 + 2.0**-33)  # a signed word converts in one instruction


@ob.func
def normal(first: float, second: float) -> float:
    """A standard normal number, from two of `Ray.random`'s."""
    return math.sqrt(-2 * math.log(first)) * math.cos(2 * math.pi * second)


@ob.func
def first_root(a: float, b: float, c: float) -> tuple[bool, float]:
    """Whether a t² + b t + c has a real root, and the least positive one if there is any.

    As in McStas, a coefficient below the machine epsilon counts as 0, and a root of 0 yields to a positive one.
    """
    a, b, c = tuple(0.0 if abs(term) < 2.0**-52 else term for term in (a, b, c))
    if a == 0:
        return b != 0, -c / b
    discriminant = b * b - 4 * a * c
    q = -(b + math.copysign(math.sqrt(discriminant), b)) / 2
    far, near = q / a, c / q if c != 0 else 0.0
    if c == 0 and b < 0:
        far, near = near, far
    return discriminant >= 0, near if near > 0 and (near < far or far <= 0) else far


@ob.func
def chosen(ray: Ray, chance: float = 1.0) -> Ray:
    """At a gate, with this chance for each copy to go through the second half."""
    ray.set_variable(len(ray.context.state) - 1, chance)
    return ray
