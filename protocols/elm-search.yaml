description: A nested search on Breast Cancer, scored on rows that it never saw
experiment: elm-search
bench:
  base: comb-ideal    # with its noise: without, a linear readout can use any faint Kerr product
  instruments: {laser: {limits: {power: 0.6 W}}, spool: {}, selector: {ports: 25}, detector: {ports: 25}}
data: {source: breast-cancer}
encoding: {scheme: asym, scaling: global}
search:
  length: [0.5 km, 1.3 km]
  power: [0.1 W, 0.27 W]
  depth: [3, 6]
  components: [6, 10]
  lines: [17, 25]
  model: [ridge, logistic]
  folds: 3
  repeats: 3
