"""1,000 seeded faults over all drivers: is a wrong value returned, or a deadline passed?"""

import gc
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.drivers.campaign import run_campaign
from tests.drivers.rig import CASES

FAULTS, TIMEOUT = 1000, 0.1


def main(seed):
    gc.disable()  # the emulators share this process, and their garbage would pause the drivers
    print(f"timeout {TIMEOUT * 1e3:.0f} ms, seed {seed}")
    print(f"{'driver':16} faults  calls errors  wrong  longest call  past a deadline")
    wrong = []
    for index, name in enumerate(CASES):
        tally = run_campaign(name, len(range(index, FAULTS, len(CASES))), TIMEOUT, seed)
        wrong += [(name, *what) for what in tally.wrong]
        print(
            f"{name:16} {tally.faults.total():6} {tally.calls:6} {tally.errors:6}"
            f" {len(tally.wrong):6} {tally.longest * 1e3:10.0f} ms {tally.overrun * 1e3:13.1f} ms",
            flush=True,
        )
    print(*wrong, f"{len(wrong)} wrong values", sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 0))
