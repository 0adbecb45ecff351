description: An ideal optoelectronic delay loop and floating-point filters; for simulation only
instruments:
  generator: {}
  digitizer: {}
  fir: {fixed_point: false}
reservoir:
  kind: laser
  nodes: 20
  node_time: 75 ns
  response: 1.5 us
  gain: 0.5 V
  feedback: 0.1
  phase: 0
