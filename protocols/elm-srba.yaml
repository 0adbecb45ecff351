description: Soliton radiation beat analysis of three combs over 500 km; simulation only
experiment: elm-srba
bench: {base: comb-ideal, noise: false, instruments: {probe: {}}}
data: {source: iris}
comb: {depth: 1.0}
srba: {inputs: [unencoded, sym, asym], row: 0, max_power: 0.6 W, powers: 60, length: 500 km}
