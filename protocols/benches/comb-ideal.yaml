description: The paper's bench, lossless and with no amplifier; for simulation only
instruments:
  laser: {snr: 95 dB}     # P0 over the noise in one quarter of the line spacing
  modulator: {}
  encoder: {}
  selector: {}
  detector: {}
fiber: {length: 1 km, beta2: -23 ps^2/km, gamma: 1.2 /(W km), loss: 0 dB/km}
