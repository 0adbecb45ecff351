description: Our best on Breast Cancer Wisconsin; tuned on this data, so its score is optimistic
experiment: elm
bench: {base: comb-ideal, fiber: {length: 1.3 km}}
data: {source: breast-cancer}
comb: {depth: 6, power: 0.27 W}
encoding: {scheme: asym, scaling: global, components: 10}
readout: {lines: 17, feature: amplitude, model: logistic, standardize: true, splits: 100}
