description: 25 amplified spans of 80 km with a monitor after each; for simulation only
instruments:
  laser: {}
  spool: {}                       # the first span, which a scenario may shorten
  attenuator: {attenuation: 0 dB} # behind the first span
  generator: {channels: 2}
  digitizer: {channels: 50}       # I and Q of each monitor
fiber: {length: 80 km, beta2: -21.75 ps^2/km, gamma: 1.3 /(W km), loss: 0.2 dB/km}
link:
  spans: 25
  monitors: every-span
  noise_figure: 5 dB
  frozen_noise: 92 %              # shows only when a waveform is sent again: `set: repeated`
