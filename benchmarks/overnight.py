"""Seeded kills, signals and link faults at random moments of a hardware run on emulators."""

import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from live_bench import ENDINGS, PASSING, LiveBench, mishap

VICTIMS = ("laser", "modulator", "encoder", "amplifier", "selector", "detector")
KINDS = (*ENDINGS, *PASSING, "dead", "dead", "dead", "kill -9")
SETUP = {"rows": 30, "values": {"recovery.retries": 2}}


def main(count):
    with tempfile.TemporaryDirectory() as folder, LiveBench(folder, **SETUP) as bench:
        assert bench.start_run().wait() == 0
        undisturbed = bench.power()
    outcomes = defaultdict(list)
    for seed in range(count):
        chance = random.Random(seed)
        kind, victim = KINDS[seed % len(KINDS)], chance.choice(VICTIMS)
        # `hil off` takes about a second to start, and must find the run still going.
        moment = chance.uniform(0, 1 if kind == "hil off" else 2.5)
        with tempfile.TemporaryDirectory() as folder, LiveBench(folder, **SETUP) as bench:
            off_after, lost = mishap(bench, kind, moment, victim)
            equal = np.array_equal(bench.power(), undisturbed)
        print(seed, kind, victim, off_after, lost, equal, file=sys.stderr)
        outcomes[kind].append((off_after, lost, equal))
    print(f"{'mishap':22} runs  ridden out  light off within  readings lost  equal results")
    for kind, results in outcomes.items():
        ended = [result[:2] for result in results if result[0] is not None]
        worst = "{:14.2f} s {:12.2f} s".format(*np.max(ended, axis=0)) if ended else " " * 31
        equal = sum(result[2] for result in results)
        print(f"{kind:22} {len(results):4} {len(results) - len(ended):11}  {worst} {equal:14}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 54)
