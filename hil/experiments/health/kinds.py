"""Which kind of bench a check, a calibration or an alignment has before it."""

from typing import Literal

from hil.errors import InputError
from hil.experiments.elm.comb_steps import require_comb_parts
from hil.experiments.reservoir.capture_player import require_reservoir
from hil.job import Job


def kind_of(job: Job) -> Literal["comb", "loop", "other"]:
    """Raises if the bench lacks a part that its kind needs."""
    bench = job.bench
    if "encoder" in bench.instruments:
        require_comb_parts(job)
        return "comb"
    if "comb" in job.protocol.model_fields_set:
        raise job.protocol_file.error("comb", "this bench has no encoder, so no comb; remove this")
    if bench.reservoir:
        require_reservoir(job)
    return "loop" if bench.reservoir and bench.reservoir.kind == "loop" else "other"


def not_for_this_bench(job: Job, command: str, kinds: str) -> InputError:
    bench, kind = job.bench, "a bench with no encoder and no reservoir"
    if bench.link:
        kind = "a coherent link"
    elif bench.reservoir:
        kind = f"a reservoir of the kind {bench.reservoir.kind}"
    return InputError(
        f"{job.bench_file.name}: `hil {command}` is for {kinds}, and this is {kind};"
        " `hil check` works on any bench"
    )
