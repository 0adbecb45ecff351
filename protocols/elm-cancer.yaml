description: Classify Breast Cancer Wisconsin at the paper's optimised setting
experiment: elm
bench: {base: comb-ideal, fiber: {length: 1.3 km, beta2: -5 ps^2/km}}
data: {source: breast-cancer}
comb: {wavelength: 1554.6 nm, spacing: 15.625 GHz, depth: 1.2, power: 0.55 W}
encoding: {scheme: asym, scaling: global, components: 4}
readout: {lines: 9, feature: amplitude, model: linear}
