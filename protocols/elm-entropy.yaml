description: The three Shannon entropies of Iris along 5 km of fibre; simulation only
experiment: elm-entropy
bench: {base: comb-ideal, noise: false, instruments: {probe: {}}}
data: {source: iris}
comb: {depth: 1.0, power: 0.27 W}
encoding: {scheme: asym, scaling: global}
entropy: {per_class: 3, length: 5 km, taps: 51}
