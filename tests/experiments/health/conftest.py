import pytest

from hil.bench import Bench
from hil.job import Job, read_bench
from hil.simulators.backend import SimulatedBackend


@pytest.fixture
def secretly(monkeypatch):
    """Make `--backend truth` a simulation of a bench that the run knows nothing of."""

    choose = Job.backend

    def install(bench, truth, seed=0):
        true_file = read_bench(bench, truth)

        def backend(job, name, transcript=None):
            if name != "truth":
                return choose(job, name)
            # A driver sets the RF level from the Vπ that the run believes in.
            true = true_file.validate(Bench).instruments["modulator"]
            share = true.efficiency * job.bench.instruments["modulator"].v_pi / true.v_pi
            driven = true_file.with_values({"instruments.modulator.efficiency": f"{100 * share} %"})
            return SimulatedBackend(driven.validate(Bench), seed)

        monkeypatch.setattr(Job, "backend", backend)

    return install
