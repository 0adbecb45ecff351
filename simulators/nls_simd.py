"""A Numba type for several complex numbers that are computed on at once.

A *pack* is a vector of real parts and a vector of imaginary parts. LLVM maps these to whatever SIMD
registers the processor has. No operation may be reordered, so results repeat.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

# LANES packs must fit in the registers: with eight on AVX2, half the time goes on spilling them.
LANES = 8 if binding.get_host_cpu_features().get("avx512f") else 4

Pack: TypeAlias = Any
Packs: TypeAlias = Any
"""A bare pointer to packs: `packs[i]` reads or writes one, and `packs + i` skips i of them."""

_numba: Any = extending  # its low-level interface has no usable annotations
_templates: Any = templates
_cgutils: Any = cgutils
_types: Any = types

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_PAIR = ir.ArrayType(_VECTOR, 2)
_INDEX = ir.IntType(32)

_SMALL_ANGLE = 0.125  # up to here the two series below are exact in double precision
_COSINE_SERIES = [(-1) ** n / math.factorial(2 * n) for n in range(5)]
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(5)]
_HALVINGS = 5  # π / 2⁵ is a small angle


def jit(**options: bool) -> Callable[[_Function], _Function]:
    """`numba.njit`, keeping the function's annotations."""
    njit: Any = numba.njit
    decorator = njit(error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Callable[[_Function], _Function], decorator)


compiled = jit(no_cpython_wrapper=True)  # callable from compiled code only
inlined = jit(no_cpython_wrapper=True, forceinline=True)


class _PackType(_types.Type):  # type: ignore[misc]
    pass


class _PacksType(_types.Type):  # type: ignore[misc]
    pass


def _register(kind: Any, layout: Any) -> Any:
    _numba.register_model(kind)(
        lambda manager, front: _numba.models.PrimitiveModel(manager, front, layout)
    )
    return kind(kind.__name__)


PACK = _register(_PackType, _PAIR)
PACKS = _register(_PacksType, _PAIR.as_pointer())


class Emitter:
    """Writes vector instructions through an LLVM builder."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def parts(self, pack: Any) -> tuple[Any, Any]:
        return self.builder.extract_value(pack, 0), self.builder.extract_value(pack, 1)

    def join(self, *parts: Any) -> Any:
        return _cgutils.pack_array(self.builder, parts)

    def partwise(self, instruction: Any, left: Any, right: Any) -> Any:
        return self.join(*map(instruction, self.parts(left), self.parts(right)))

    def pointers(self, packs: Any, place: Any) -> list[Any]:
        lanes = place.type(LANES)
        index, lane = self.builder.udiv(place, lanes), self.builder.urem(place, lanes)
        first = self.builder.bitcast(self.builder.gep(packs, [index]), _DOUBLE.as_pointer())
        real = self.builder.gep(first, [lane])
        return [real, self.builder.gep(real, [lanes])]

    def shuffle(self, left: Any, right: Any, picks: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_INDEX, LANES), picks)
        return self.builder.shuffle_vector(left, right, mask)

    def constant(self, number: float) -> Any:
        return ir.Constant(_VECTOR, [float(number)] * LANES)

    def spread(self, number: Any) -> Any:
        first = self.builder.insert_element(self.constant(0), number, _INDEX(0))
        return self.shuffle(first, first, [0] * LANES)

    def call(self, name: str, *vectors: Any, result: Any = _VECTOR) -> Any:
        kind = ir.FunctionType(result, [_VECTOR] * len(vectors))
        name = f"llvm.{name}.v{LANES}f64"
        return self.builder.call(
            _cgutils.get_or_insert_function(self.builder.module, kind, name), vectors
        )

    def larger(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", left, right), left, right)

    def product(self, left: Any, right: Any) -> Any:
        (a, b), (c, d) = self.parts(left), self.parts(right)
        times = self.builder.fmul
        return self.join(
            self.call("fmuladd", a, c, self.builder.fneg(times(b, d))),
            self.call("fmuladd", a, d, times(b, c)),
        )

    def scale(self, pack: Any, vector: Any) -> Any:
        return self.partwise(self.builder.fmul, pack, self.join(vector, vector))

    def power(self, pack: Any) -> Any:
        real, imag = self.parts(pack)
        return self.call("fmuladd", real, real, self.builder.fmul(imag, imag))

    def polynomial(self, x: Any, coefficients: list[float]) -> Any:
        total = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.call("fmuladd", total, x, self.constant(coefficient))
        return total

    def small_phasor(self, angle: Any) -> Any:
        square = self.builder.fmul(angle, angle)
        sine = self.builder.fmul(angle, self.polynomial(square, _SINE_SERIES))
        return self.join(self.polynomial(square, _COSINE_SERIES), sine)

    def any_phasors(self, angles: list[Any]) -> list[Any]:
        """Stage by stage, so that the processor can overlap their long chains."""
        builder = self.builder
        turns = [builder.fmul(angle, self.constant(1 / math.tau)) for angle in angles]
        fractions = [builder.fsub(turn, self.call("rint", turn)) for turn in turns]
        scale = self.constant(math.tau / 2**_HALVINGS)
        packs = [self.small_phasor(builder.fmul(fraction, scale)) for fraction in fractions]
        for _ in range(_HALVINGS):
            packs = [self.square(pack) for pack in packs]
        # One Newton step back to modulus 1, or energy would drift over millions of steps.
        return [self.scale(pack, self.polynomial(self.power(pack), [1.5, -0.5])) for pack in packs]

    def mostly_small_phasors(self, angles: list[Any]) -> list[Any]:
        builder, limit = self.builder, self.constant(_SMALL_ANGLE**2)
        worst = reduce(self.larger, [builder.fmul(angle, angle) for angle in angles])
        flags = builder.bitcast(builder.fcmp_ordered(">", worst, limit), ir.IntType(LANES))
        results = [_cgutils.alloca_once(builder, _PAIR) for _ in angles]
        with builder.if_else(_cgutils.is_not_null(builder, flags), likely=False) as (large, small):
            with large:
                for pack, result in zip(self.any_phasors(angles), results, strict=True):
                    builder.store(pack, result)
            with small:
                for angle, result in zip(angles, results, strict=True):
                    builder.store(self.small_phasor(angle), result)
        return list(map(builder.load, results))

    def square(self, pack: Any) -> Any:
        (a, b), times = self.parts(pack), self.builder.fmul
        real = self.call("fmuladd", a, a, self.builder.fneg(times(b, b)))
        return self.join(real, times(self.builder.fadd(a, a), b))


def operation(signature: Any, python_operator: Any = None) -> Callable[[Any], Any]:
    """Make a code generator callable in compiled code, by its own name or as an operator."""

    def register(generate: Any) -> Any:
        key = python_operator or generate
        template = type(
            generate.__name__, (_templates.ConcreteTemplate,), {"key": key, "cases": [signature]}
        )
        _templates.infer_global(key, _types.Function(template))
        _numba.lower_builtin(key, *signature.args)(
            lambda context, builder, _, values: generate(Emitter(builder), *values)
        )
        return generate

    return register


@operation(PACKS(_types.uintp))
def packs_at(emit: Emitter, address: Any) -> Any:
    """The packs at a memory address, which the caller keeps alive."""
    return emit.builder.inttoptr(address, _PAIR.as_pointer())


@operation(PACKS(PACKS, _types.intp), operator.add)
def _skip(emit: Emitter, packs: Any, count: Any) -> Any:
    return emit.builder.gep(packs, [count])


@operation(PACK(PACKS, _types.intp), operator.getitem)
def load(emit: Emitter, packs: Any, index: Any) -> Any:
    places = (emit.builder.gep(packs, [index, _INDEX(part)]) for part in range(2))
    return emit.join(*(emit.builder.load(place, align=8) for place in places))


@operation(_types.none(PACKS, _types.intp, PACK), operator.setitem)
def store(emit: Emitter, packs: Any, index: Any, pack: Any) -> None:
    for part, vector in enumerate(emit.parts(pack)):
        emit.builder.store(vector, emit.builder.gep(packs, [index, _INDEX(part)]), align=8)


@operation(PACK(PACK, PACK), operator.add)
def add(emit: Emitter, left: Any, right: Any) -> Any:
    return emit.partwise(emit.builder.fadd, left, right)


@operation(PACK(PACK, PACK), operator.sub)
def subtract(emit: Emitter, left: Any, right: Any) -> Any:
    return emit.partwise(emit.builder.fsub, left, right)


@operation(PACK(PACK, PACK), operator.mul)
def _multiply(emit: Emitter, left: Any, right: Any) -> Any:
    return emit.product(left, right)


@operation(PACK(PACK, _types.float64), operator.mul)
def _scale(emit: Emitter, pack: Any, factor: Any) -> Any:
    return emit.scale(pack, emit.spread(factor))


@operation(PACK())
def zeros(emit: Emitter) -> Any:
    return emit.join(emit.constant(0), emit.constant(0))


@operation(PACK(PACK))
def conjugate(emit: Emitter, pack: Any) -> Any:
    real, imag = emit.parts(pack)
    return emit.join(real, emit.builder.fneg(imag))


@operation(PACK(PACK))
def times_i(emit: Emitter, pack: Any) -> Any:
    real, imag = emit.parts(pack)
    return emit.join(emit.builder.fneg(imag), real)


@operation(PACK(PACK))
def power(emit: Emitter, pack: Any) -> Any:
    """|z|², in the real parts."""
    return emit.join(emit.power(pack), emit.constant(0))


@operation(PACK(PACK, PACK))
def times_real(emit: Emitter, pack: Any, factors: Any) -> Any:
    """z Re(w)."""
    return emit.scale(pack, emit.parts(factors)[0])


@operation(PACK(PACK, PACK))
def maximum(emit: Emitter, left: Any, right: Any) -> Any:
    """The larger real part and the larger imaginary part, lane by lane."""
    return emit.partwise(emit.larger, left, right)


@operation(PACK(PACK, PACK, _types.float64))
def where_above(emit: Emitter, pack: Any, levels: Any, threshold: Any) -> Any:
    """z where Re(level) exceeds the threshold, and zero elsewhere."""
    above = emit.builder.fcmp_ordered(">", emit.parts(levels)[0], emit.spread(threshold))
    return emit.join(*(emit.builder.select(above, v, emit.constant(0)) for v in emit.parts(pack)))


@operation(_types.UniTuple(_types.float64, 2)(PACK))
def largest(emit: Emitter, pack: Any) -> Any:
    """The largest of the real parts and the largest of the imaginary parts."""
    return emit.join(
        *(emit.call("vector.reduce.fmax", v, result=_DOUBLE) for v in emit.parts(pack))
    )


@operation(PACK(PACK))
def phasor(emit: Emitter, angles: Any) -> Any:
    """exp(i Re(z))."""
    return emit.any_phasors([emit.parts(angles)[0]])[0]


@operation(_types.complex128(PACKS, _types.intp))
def get_number(emit: Emitter, packs: Any, place: Any) -> Any:
    """One complex number, counting places through the lanes of each pack in turn."""
    parts = [emit.builder.load(pointer) for pointer in emit.pointers(packs, place)]
    return _cgutils.make_anonymous_struct(emit.builder, parts)


@operation(_types.none(PACKS, _types.intp, _types.complex128))
def set_number(emit: Emitter, packs: Any, place: Any, number: Any) -> None:
    for part, pointer in zip(emit.parts(number), emit.pointers(packs, place), strict=True):
        emit.builder.store(part, pointer)
