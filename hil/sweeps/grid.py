"""A sweep's points: which share inputs, which share readings, and the job of each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from hil.documents import Document
from hil.experiment import Arrays
from hil.job import Folders, Job
from hil.sweeps.axes import REPEAT, Axis

Index = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    """Plain data, so that it can be sent to a worker."""

    protocol_file: Document
    bench_file: Document
    folders: Folders
    axes: Sequence[Axis]
    analysis: frozenset[int]  # the axes that no reading depends on
    inputs: frozenset[int]  # those that the experiment's inputs depend on

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def first(self) -> Index:
        return (0,) * len(self.axes)

    def number(self, index: Index) -> int:
        number = 0
        for position, length in zip(index, self.shape, strict=True):
            number = number * length + position
        return number

    def index(self, number: int) -> Index:
        return tuple(map(int, np.unravel_index(number, self.shape)))

    def varying(self, start: Index, axes: Sequence[int]) -> Iterator[Index]:
        """Every index that differs from `start` along these axes alone, the first slowest."""
        index = list(start)
        for positions in product(*(range(self.shape[axis]) for axis in axes)):
            for axis, position in zip(axes, positions, strict=True):
                index[axis] = position
            yield tuple(index)

    def measurements(self, besides: int | None = None) -> Iterator[Index]:
        """The points that need readings of their own. The bench changes as seldom as it can."""
        axes = [n for n in range(len(self.axes)) if n not in self.analysis and n != besides]
        axes.sort(key=lambda n: not self.axes[n].key.startswith("bench."))
        return self.varying(self.first, axes)

    def analyses(self, measurement: Index) -> Iterator[Index]:
        return self.varying(measurement, sorted(self.analysis))

    def readings_prefix(self, index: Index) -> str:
        return f"{self.number(tuple(0 if n in self.analysis else i for n, i in enumerate(index)))}/"

    def inputs_prefix(self, index: Index) -> str:
        return f"{self.number(tuple(i if n in self.inputs else 0 for n, i in enumerate(index)))}/"

    def job(self, index: Index, inputs: Arrays | None) -> Job:
        protocol = replace(self.protocol_file, data=self.protocol_file.data | {"sweep": None})
        bench = self.bench_file
        for axis, position in zip(self.axes, index, strict=True):
            value, label = axis.values[position], f"{axis.origin}: sweep: "
            if axis.key.startswith("bench."):
                key = axis.key.removeprefix("bench.")
                bench = bench.with_values({key: value}, f"{label}bench.", literal=True)
            elif axis.key != REPEAT:
                protocol = protocol.with_values({axis.key: value}, label, literal=True)
        return Job(protocol, bench, self.folders, inputs)
