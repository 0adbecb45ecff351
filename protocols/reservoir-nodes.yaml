description: Lorenz z error, covariance rank and memory capacity against the number of nodes
experiment: reservoir
bench: reservoir-tanh
data: {source: lorenz, input: x, target: z}
capacity: {measure: true}
filters: {bank: bessel}
readout: {ridge: 1.0e-5}
sweep:
  bench.reservoir.nodes: [2, 4, 8, 20, 50]
  filters.count: [0, 2, 5]
  seed: {from: 0, to: 2}
