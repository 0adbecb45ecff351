description: Predict the Lorenz system's x 13 steps ahead
experiment: reservoir
bench: reservoir-tanh
data: {source: lorenz, input: x, horizon: 13}
filters: {bank: bessel, count: 5}
readout: {ridge: 1.0e-5}
