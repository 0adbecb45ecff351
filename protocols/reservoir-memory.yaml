description: Memory capacity and covariance rank under a random input
experiment: reservoir
bench: reservoir-tanh
data: {source: random, target: memory}
capacity: {delays: 100}
filters: {bank: bessel, count: 5}
readout: {ridge: 1.0e-5}
