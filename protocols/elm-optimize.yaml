description: The paper's entropy scan on Breast Cancer, confirmed by accuracy; simulation only
experiment: elm-optimize
bench: {base: comb-ideal, noise: false, instruments: {probe: {}}}
data: {source: breast-cancer}
comb: {depth: 1.0, power: 0.27 W}     # the start, with the bench's own dispersion
encoding: {scheme: asym, scaling: global, components: 4}
readout: {lines: 9, feature: amplitude, model: linear}
optimize:
  beta2: [-25 ps^2/km, -20 ps^2/km, -15 ps^2/km, -10 ps^2/km, -5 ps^2/km]
  depth: [0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0, 2.5, 3, 4, 5, 7]
  power: [0.05 W, 0.1 W, 0.2 W, 0.27 W, 0.35 W, 0.45 W, 0.5 W, 0.55 W, 0.6 W]
  length: 5 km
  taps: 21
