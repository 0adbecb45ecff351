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
            true = true_file.validate(Bench)
            if modulator := true.instruments.get("modulator"):
                # A driver sets the RF level from the Vπ that the run believes in.
                believed = job.bench.instruments["modulator"].v_pi
                share = f"{100 * modulator.efficiency * believed / modulator.v_pi} %"
                driven = true_file.with_values({"instruments.modulator.efficiency": share})
                true = driven.validate(Bench)
            return SimulatedBackend(true, seed)

        monkeypatch.setattr(Job, "backend", backend)

    return install
