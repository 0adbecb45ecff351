description: A leaky tanh network and floating-point filters; for simulation only
instruments:
  generator: {}
  digitizer: {}
  fir: {fixed_point: false}
reservoir: {kind: tanh, nodes: 20, alpha: 0.75, spectral_radius: 0.5, bias: 1}
