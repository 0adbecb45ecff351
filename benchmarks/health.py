"""Checks and calibrations against a true bench that only a separate `hil emulate` knows."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import hil
from hil.runs import Audience

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from live_bench import HIL, wait_for
from true_benches import FAULTS, LOOP_FAULTS, UNMODELLED, random_truth

REAL = {"backend": "hardware", "audience": Audience(notify=lambda text: None)}


@contextmanager
def emulated(bench, truth, seed, speed):
    file = Path(f"live-{seed}.yaml")
    file.unlink(missing_ok=True)
    secrets = [f"--secret={key}={value}" for key, value in truth.items()]
    options = [f"--write={file}", f"--speed={speed}", f"--seed={seed}", *secrets]
    with subprocess.Popen([*HIL, "emulate", bench, *options], stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(file.exists)
            yield file
        finally:
            server.terminate()


def faults():
    with emulated("comb-lab-4port", UNMODELLED, 0, 30) as bench:
        baseline = hil.check(bench, **REAL).or_raise()
    firmware = {
        "new firmware": ({"instruments.laser.emulator.firmware": "0002.0000.0000"}, "laser")
    }
    for seed, (name, (truth, culprit)) in enumerate((FAULTS | firmware).items(), start=1):
        with emulated("comb-lab-4port", UNMODELLED | truth, seed, 30) as bench:
            result = hil.check(bench, baseline=baseline if name in firmware else None, **REAL)
        failed = [entry for entry in result.details["checks"] if entry["verdict"] == "fail"]
        named = {part for entry in failed for part in entry["suspects"]}
        verdict = "caught" if culprit in named else "MISSED"
        print(f"{name:28}{verdict}; names {', '.join(sorted(named))}", flush=True)


def false_alarms():
    alarms = 0
    for seed in range(20):
        with emulated(
            ("comb-lab", "comb-lab-4port")[seed % 2], UNMODELLED, 100 + seed, 60
        ) as bench:
            for _ in range(5):
                result = hil.check(bench, **REAL)
                if result.error or result.metrics["failed"]:
                    alarms += 1
                    print(result.error or [line for line in result.summary if "FAIL" in line])
    seconds = hil.check("comb-lab").metrics["bench_time_s"]
    print(
        f"{alarms} of 100 healthy checks raised an alarm; one takes {seconds:.0f} s of bench time"
    )


def calibration():
    print("seed  Vπ %   β2 %  γT %  twin's error in dB rms: uncalibrated, calibrated")
    rows = {"data.source": "wine", "encoding.components": 4}
    for seed in range(10):
        truth, expected = random_truth(seed)
        with emulated("comb-lab", truth, 200 + seed, 300) as bench:
            found = hil.calibrate(bench, "calibrated.yaml", **REAL).metrics
            runs = [
                hil.run("elm-iris", bench=file, backend="hardware", set=rows)
                for file in (bench, "calibrated.yaml")
            ]
        errors = [100 * (found[key] / value - 1) for key, value in expected.items()]
        misfits = [hil.compare(run).as_json()["rms"] for run in runs]
        print(
            f"{seed:4}", *(f"{x:6.2f}" for x in errors), *(f"{x:8.3f}" for x in misfits), flush=True
        )
    seconds = hil.calibrate("comb-lab", "calibrated.yaml").metrics["bench_time_s"]
    print(f"a calibration takes {seconds:.0f} s of bench time")


def loop():
    for seed, (truth, check, _) in enumerate(LOOP_FAULTS, start=300):
        with emulated("reservoir-lab", truth, seed, 10) as bench:
            checks = hil.check(bench, **REAL).details["checks"]
        failed = [entry["name"] for entry in checks if entry["verdict"] == "fail"]
        print(f"{check:28}{'caught' if check in failed else 'MISSED'}; fails {failed}", flush=True)
    alarms = sum(
        bool(hil.check("reservoir-lab", seed=seed).metrics["failed"]) for seed in range(50)
    )
    print(f"{alarms} of 50 simulated checks of a healthy loop raised an alarm")
    stated = {"delay": (1.5, "us"), "response": (1.5, "us"), "gain": (0.5, "V"), "v_pi": (1.2, "V")}
    print("seed  error in %:", *stated)
    for seed in range(5):
        random = np.random.default_rng(seed)
        true = {key: value * random.uniform(0.8, 1.2) for key, (value, _) in stated.items()}
        truth = {f"reservoir.{key}": f"{value} {stated[key][1]}" for key, value in true.items()}
        truth["reservoir.phase"] = random.uniform(-1.5, 1.5)
        with emulated("reservoir-lab", truth, 400 + seed, 10) as bench:
            found = hil.calibrate(bench, "calibrated.yaml", **REAL).metrics
        scale = {"us": 1e-6, "V": 1.0}
        errors = [100 * (found[k] / (true[k] * scale[unit]) - 1) for k, (_, unit) in stated.items()]
        print(f"{seed:4}", *(f"{error:7.3f}" for error in errors), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["HIL_STATE"] = scratch
        for part in (faults, false_alarms, calibration, loop):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
