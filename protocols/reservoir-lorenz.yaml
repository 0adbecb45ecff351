description: Fit the Lorenz system's z from its x, with 5 Bessel filters on each node
experiment: reservoir
bench: reservoir-tanh
data: {source: lorenz, input: x, target: z}
filters: {bank: bessel, count: 5}
readout: {ridge: 1.0e-5}
