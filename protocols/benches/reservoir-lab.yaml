# Every figure here is our choice of a plausible part. Before using real instruments, copy this
# file, fill in the addresses, and replace each value under `limits` from your own parts' manuals.
description: The delay loop behind a real generator, oscilloscope and FIR bank, with noise and drift
instruments:
  laser:
    driver: santec-tsl570
    address:
    settle: 1 s
    power: 10 dBm
    limits: {power: 13 dBm}
  generator:
    driver: keysight-33500
    address:
    options: {model: 33522B}
    latency: 20 ms
    throughput: 500 kHz           # samples a second over its link
    memory: 1000000
    bits: 16
    noise: 0.5 mV
    limits: {voltage: 5 V}
  digitizer:
    driver: infiniivision
    address:
    options: {model: DSOX3024T}
    latency: 20 ms
    throughput: 500 kHz
    memory: 1000000
    bits: 8
    noise: 1.5 mV
    delay: 2.37 us                # for the twin; each run finds it
  fir:
    driver: fir-uart
    address:
reservoir:
  kind: loop
  nodes: 20
  delay: 1.5 us                   # one round trip; the generator plays nodes / delay
  oversampling: 4                 # and the digitizer records this many times as fast
  response: 1.5 us
  gain: 0.5 V                     # at the top of the fringe
  gain_at: 10 dBm                 # with the laser at this power
  feedback: 0.1                   # rad/V
  phase: 0                        # rad
  v_pi: 1.2 V                     # at the generator's output, so with any amplifier behind it
  dark: 4 mV
  headroom: 15 %
  bias_drift: 60 mV/h
  fade: 0.5 %/h
  clock_error: 0.0005 %
