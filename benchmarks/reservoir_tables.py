"""The reservoir's figures at full size, beside those of an independent implementation.

python benchmarks/reservoir_tables.py [lorenz] [sprott] [fixed] [banks]
"""

import sys

import numpy as np

from hil.job import Job

FILTERS = (0, 2, 5)
# The least and most test error over seeds, for z and for x(n+13), each at 0, 2 and 5 filters.
LORENZ = {
    ("tanh", 2): ".38 .955 .28 .66 .19 .50   .81 .963 .74 .910 .42 .80",
    ("tanh", 4): ".28 .52 .20 .38 .10 .27   .58 .930 .45 .82 .26 .67",
    ("tanh", 8): ".15 .33 .082 .19 .031 .078   .47 .68 .31 .50 .18 .30",
    ("tanh", 20): ".061 .12 .029 .064 .0083 .023   .27 .39 .16 .23 .090 .14",
    ("tanh", 50): ".019 .032 .0052 .012 .0014 .0045   .14 .20 .081 .12 .055 .082",
    ("tanh", 100): ".0034 .011 .0013 .0048 .00031 .0023   .080 .11 .049 .076 .040 .067",
    ("laser", 2): ".13 .45 .10 .41 .060 .31   .981 1.00 .924 .996 .88 .985",
    ("laser", 4): ".20 .37 .18 .25 .10 .16   .942 1.00 .83 .965 .73 .938",
    ("laser", 8): ".26 .30 .22 .27 .12 .16   .81 .948 .68 .85 .59 .73",
    ("laser", 20): ".27 .33 .26 .29 .14 .18   .65 .82 .61 .76 .48 .69",
    ("laser", 50): ".28 .32 .26 .30 .14 .19   .62 .71 .58 .68 .43 .63",
    ("laser", 100): ".28 .33 .26 .30 .14 .19   .60 .69 .54 .64 .42 .59",
}
# The median rank, to 15 %, then the median capacity, to 0.4.
MEASURES = {
    ("tanh", 2): "2 4 10   1.16 1.74 4.69",
    ("tanh", 4): "4 8 18   1.35 2.02 5.01",
    ("tanh", 8): "8 16 31   2.12 2.92 5.87",
    ("tanh", 20): "20 40 54   2.80 3.76 6.65",
    ("tanh", 50): "50 70 75   3.79 4.67 7.35",
    ("tanh", 100): "87 91 88   4.42 5.24 7.75",
    ("laser", 2): "2 4 9   .01 .01 2.52",
    ("laser", 4): "4 8 16   .01 .94 3.74",
    ("laser", 8): "8 15 25   .01 .90 3.59",
    ("laser", 20): "16 22 29   .01 .85 3.35",
    ("laser", 50): "18 24 30   .17 .96 3.31",
    ("laser", 100): "19 24 30   .50 1.27 3.61",
}
# The least and most per cent wrong by Euclidean distance, to 3 points; then the whitened median.
SPROTT = {
    ("tanh", 2): "21 46 14 26 1.1 9.2   14.3 5.5 1.6",
    ("tanh", 4): "9.5 20 5.5 14 1.1 3.3   3.3 1.4 .7",
    ("tanh", 8): "2.8 7.2 2.0 5.9 .1 1.3   1.3 .1 0",
    ("laser", 2): "22 36 9.9 13 7.8 11   17.2 10.4 7.4",
    ("laser", 4): "12 22 8.9 11 4.5 6.8   10.5 4.3 1.4",
    ("laser", 8): "6.4 13 5.0 8.2 1.4 6.4   3.2 1.2 1.3",
}
# The z error at 20 nodes, to 35 %: with no filters, with 5, and with a stride of 8.
FIXED = {
    ("tanh", 8): ".172 .086 .025",
    ("tanh", 12): ".099 .040 .0070",
    ("tanh", 14): ".094 .032 .0055",
    ("tanh", 16): ".094 .027 .0048",
    ("tanh", None): ".094 .019 .0047",
    ("laser", 8): ".361 .252 .126",
    ("laser", 12): ".358 .218 .091",
    ("laser", 14): ".356 .194 .067",
    ("laser", 16): ".348 .179 .052",
    ("laser", None): ".298 .156 .031",
}
misses = []


def numbers(text):
    return np.array(text.split(), float)


def medians(protocol, kind, settings, analyses, seeds=10):
    """For each analysis of the same readings, each metric's median over the seeds."""
    found = []
    for seed in range(seeds):
        job = Job.load(protocol, f"reservoir-{kind}", settings | analyses[-1], seed)
        records = job.simulate()
        found.append([job.with_values(a).experiment.analyze(records).metrics for a in analyses])
    return [
        {name: np.median([metrics[name] for metrics in runs]) for name in runs[0]}
        for runs in zip(*found, strict=True)
    ]


def judged(row, name, values, lows, highs):
    cells = []
    for value, low, high in zip(values, lows, highs, strict=True):
        cells.append(f"{value:.3g}" + "!" * (not low <= value <= high))
        if cells[-1].endswith("!"):
            misses.append(f"{row} {name}: {value:.4g} is outside {low:.3g} to {high:.3g}")
    return f"{name} {'/'.join(cells)}"


def digitized(bits, noise=0.0):
    return {
        "bench.instruments.digitizer.bits": bits,
        "bench.instruments.digitizer.noise": f"{noise} V",
        "bench.instruments.fir.fixed_point": bits is not None,
    }


def lorenz():
    analyses = [{"filters.count": count} for count in FILTERS]
    for row, ranges in LORENZ.items():
        size, seeds = {"bench.reservoir.nodes": row[1]}, 20 if row[1] < 50 else 10
        fit = medians("reservoir-lorenz", row[0], size, analyses, seeds)
        ahead = medians("reservoir-predict", row[0], size, analyses, seeds)
        memory = medians("reservoir-memory", row[0], size, analyses, seeds)
        bounds, (rank, capacity) = numbers(ranges), numbers(MEASURES[row]).reshape(2, 3)
        z_bounds, x_bounds = bounds.reshape(2, 3, 2).transpose(0, 2, 1)
        cells = (
            judged(row, "z", [each["test_error"] for each in fit], *z_bounds),
            judged(row, "x(n+13)", [each["test_error"] for each in ahead], *x_bounds),
            judged(row, "rank", [each["rank"] for each in fit], 0.85 * rank, 1.15 * rank),
            judged(
                row, "capacity", [m["capacity"] for m in memory], capacity - 0.4, capacity + 0.4
            ),
        )
        print(*row, *cells, sep="  ", flush=True)


def sprott():
    for row, figures in SPROTT.items():
        settings = {"bench.reservoir.nodes": row[1], "data.references": 20, "data.tests": 40}
        found = [
            medians("reservoir-sprott", row[0], settings, [{"filters.count": count}], 5)[0]
            for count in FILTERS
        ]
        plain, white = (
            [100 * each[f"error_rate_{name}"] for each in found]
            for name in ("euclidean", "whitened")
        )
        low, high = numbers(figures)[:6].reshape(3, 2).T
        theirs = "/".join(figures.split()[6:])
        whitened = f"whitened {'/'.join(f'{value:.1f}' for value in white)} (theirs {theirs})"
        print(*row, judged(row, "% wrong", plain, low - 3, high + 3), whitened, flush=True)


def fixed():
    analyses = [
        {"filters.count": count, "filters.bank": bank, "filters.stride": stride}
        for count, bank, stride in ((0, "bessel", None), (5, "bessel", None), (5, "stride", 8))
    ]
    for row, figures in FIXED.items():
        found = medians("reservoir-lorenz", row[0], digitized(row[1]), analyses)
        errors, theirs = [each["test_error"] for each in found], numbers(figures)
        print(*row, "bits", judged(row, "z", errors, 0.65 * theirs, 1.35 * theirs), flush=True)


def banks():
    """Each bank has 100 columns on the same states. The greedy one goes through the FIR role."""
    analyses = [{"filters.bank": bank} for bank in ("bessel", "stride", "greedy")]
    cases = {
        "floating point": ("reservoir-lorenz", {}),
        "12 bits": ("reservoir-lorenz", digitized(12)),
        "8 bits": ("reservoir-lorenz", digitized(8)),
        "12 bits, 1 mV of noise": ("reservoir-lorenz", digitized(12, 1e-3)),
        "12 bits, α = 0.9": ("reservoir-lorenz", digitized(12) | {"bench.reservoir.alpha": 0.9}),
        "12 bits, x(n+13)": ("reservoir-predict", digitized(12)),
    }
    for kind in ("tanh", "laser"):
        for name, (protocol, settings) in cases.items():
            if kind == "laser" and "bench.reservoir.alpha" in settings:
                continue
            found = medians(protocol, kind, settings, analyses)
            bessel, stride, greedy = (each["test_error"] for each in found)
            least = 5 if name == "12 bits" else 0
            gain = judged((kind, name), "gain", [bessel / greedy], [least], [np.inf])
            errors = f"Bessel {bessel:.3g}  stride {stride:.3g}  greedy {greedy:.3g}"
            print(f"{kind:6}{name:24}{errors}  {gain}", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (lorenz, sprott, fixed, banks)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
    print(*misses or ["All are within tolerance."], sep="\n")
