description: The spectral entropy of Iris, read through a real bench's selector and detector
experiment: elm-entropy
bench: comb-lab
data: {source: iris}
comb: {depth: 1.0, power: 0.27 W}
encoding: {scheme: asym, scaling: global}
entropy: {source: detector, per_class: 3, lines: 65}
