description: Classify Iris with the comb ELM
experiment: elm
bench: comb-ideal
data: {source: iris}                  # or {source: mine.csv, target: species}
comb: {wavelength: 1554.6 nm, spacing: 15.625 GHz, depth: 1.0, power: 0.27 W}
encoding: {scheme: asym, scaling: global}
readout: {lines: 9, feature: amplitude, model: linear}
