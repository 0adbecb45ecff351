description: The entropies of Iris along the fibre, against the depth; simulation only
experiment: elm-entropy
bench: {base: comb-ideal, noise: false, instruments: {probe: {}}, fiber: {length: 5 km}}
data: {source: iris}
comb: {depth: 1.0, power: 0.27 W}
encoding: {scheme: asym, scaling: global}
entropy: {per_class: 3, taps: 51}
sweep:
  comb.depth: {from: 0.25, to: 7, points: 28}
