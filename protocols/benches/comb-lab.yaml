# Every figure here is our choice of a plausible part. Before using real instruments, copy this
# file, fill in the addresses, and replace each value under `limits` from your own parts' manuals.
description: Real parts with losses, settling, noise and drift; one detector
instruments:
  laser:
    driver: santec-tsl570
    address:
    settle: 1 s
    power: 12 dBm                 # the seed; the amplifier sets the launch power
    limits: {power: 13 dBm}
  modulator:
    driver: synthesizer
    address:
    settle: 50 ms
    v_pi: 4 V                     # at the comb's spacing
    rf_gain: 20 dB                # from the synthesizer to the electrode, cables included
    loss: 3 dB
    limits: {input_power: 20 dBm, rf_power: 30 dBm}
  encoder:
    driver: waveshaper
    address:
    settle: 0.5 s
    loss: 5 dB
    grid: 1 GHz
    resolution: 10 GHz
    max_attenuation: 40 dB
    extinction: 50 dB
    limits: {input_power: 27 dBm, line_power: 13 dBm}
  amplifier:
    driver: amonics
    address:
    settle: 0.1 s
    ramp: 100 mW/s
    warm_up: 5 s
    gain: 40 dB                   # small-signal
    saturation: 1.5 W
    noise_figure: 6 dB
    jitter: 0.02 %
    kerr_length: 20 m
    gamma: 3 /(W km)
    limits: {power: 0.5 W, input_power: 10 dBm, min_input: -10 dBm, unseeded: 4 s}
  selector:
    driver: waveshaper
    address:
    settle: 0.5 s
    loss: 5 dB
    grid: 1 GHz
    resolution: 10 GHz
    max_attenuation: 40 dB
    extinction: 50 dB
    limits: {input_power: 27 dBm, line_power: 13 dBm}
  detector:
    driver: thorlabs-pm100
    address:
    averaging: 10 ms
    range: 20 mW
    noise: 0.3 nW
    dark: 2 nW
    drift: 0.5 %/h
    wander: 0.3 %
    wander_period: 30 min
    limits: {input_power: 20 mW}
fiber:
  length: 1 km
  beta2: -23 ps^2/km
  gamma: 1.2 /(W km)
  loss: 0.2 dB/km
  brillouin_threshold: 0.6 W      # only with a dithered laser; about 35 mW without
attenuator: {loss: 15 dB, limits: {input_power: 1 W}}
