experiment: depth_scan:DepthScan
bench: {base: comb-lab, instruments: {amplifier: null}}
power: 10 mW
