description: Classify Breast Cancer with the readout's weights on the selector
experiment: elm
bench: comb-lab
data: {source: breast-cancer}
comb: {depth: 1.2, power: 0.27 W}
readout: {optical: true, feature: power}
