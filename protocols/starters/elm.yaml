# The comb ELM. Only `experiment` and `data` are needed; the other values are the defaults.
experiment: elm
bench: comb-lab

data:
  source: wine                    # built in; or your own .csv, .tsv, .xlsx or .npz
  # target: species               # with your own file: the column of classes, or of numbers
  # ignore: [date, operator]      # columns that are not features
  # holdout: 0.33                 # the share of rows kept for the score

comb:
  wavelength: 1554.6 nm
  spacing: 15.625 GHz             # the modulation frequency
  depth: 1.0                      # in radians; a deeper one gives more lines
  power: 0.27 W                   # before encoding

encoding:
  scheme: asym                    # or sym
  # components: 4                 # principal components to keep, or none

readout:
  lines: 9                        # odd
  feature: amplitude              # or power, or db
  model: linear                   # or ridge, or logistic
  # optical: true                 # put the weights on the selector

# sweep:
#   comb.power: [0.1 W, 0.27 W]
#   seed: [0, 1, 2]
