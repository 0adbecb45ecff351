# A reservoir with a bank of FIR filters. Only `experiment` and `data` are needed.
experiment: reservoir
bench: reservoir-lab

data:
  source: lorenz                  # built in; or your own .csv, .tsv, .xlsx or .npz
  input: x                        # the column that drives the reservoir
  target: z                       # the column to fit
  # horizon: 13                   # fit the target this many steps ahead

filters:
  bank: bessel                    # or stride, or greedy
  count: 5                        # columns for each node

readout:
  ridge: auto                     # or a number

# sweep:
#   filters.count: [0, 2, 5]
