description: The NARMA-10 benchmark, with lags chosen on the training rows
experiment: reservoir
bench: reservoir-tanh
data: {source: random, target: narma10}
filters: {bank: greedy, count: 5}
