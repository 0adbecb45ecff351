description: Iris accuracy against launch power and fibre length
experiment: elm
bench: {base: comb-ideal, noise: false}
data: {source: iris}
comb: {wavelength: 1554.6 nm, spacing: 15.625 GHz, depth: 1.0, power: 0.27 W}
encoding: {scheme: asym, scaling: global}
readout: {lines: 9, feature: amplitude, model: linear}
sweep:
  comb.power: [0.046 W, 0.15 W, 0.27 W, 0.6 W]
  encoding.scheme: [sym, asym]
  bench.fiber.length: {from: 0.1 km, to: 5 km, points: 50}
