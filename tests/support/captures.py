"""Running a capture with no experiment around it."""

from hil.experiments.reservoir.capture import Capture
from hil.job import Job
from hil.limits import Limits
from hil.orchestrator import measure
from hil.records import Memory
from hil.station import Station

# For faults that are timed by the bench's clock: no time is spent on the instruments' links.
INSTANT_LINKS = {
    f"instruments.{name}.{key}": value
    for name in ("generator", "digitizer")
    for key, value in (("latency", "0 s"), ("throughput", None))
}


def bench_job(bench, values=None, seed=0):
    overrides = {f"bench.{key}": value for key, value in (values or {}).items()}
    return Job.for_bench("check", bench, overrides, seed)


def captured(bench, series, values=None, *, seed=0, backend="sim", keep=None, store=None):
    """The capture of `series`, which is named "s", and its readings."""
    job, store = bench_job(bench, values, seed), Memory() if store is None else store
    capture = Capture(job, {"s": series})
    with Station.open(job.backend(backend), Limits(job.bench), lambda notice: None) as station:
        measure(station, capture.stages(store, keep), store)
    return capture, store


def states_of(bench, series, values=None, **options):
    capture, store = captured(bench, series, values, **options)
    return capture.states(store, "s")
