description: Iris accuracy against laser noise and fibre length
experiment: elm
bench: comb-ideal
data: {source: iris}
comb: {wavelength: 1554.6 nm, spacing: 15.625 GHz, depth: 1.0, power: 0.27 W}
encoding: {scheme: asym, scaling: global}
readout: {lines: 9, feature: amplitude, model: linear}
sweep:
  bench.instruments.laser.snr: [95 dB, 80 dB, 65 dB]
  encoding.scheme: [sym, asym]
  bench.fiber.length: {from: 0.1 km, to: 5 km, points: 50}
