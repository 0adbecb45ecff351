# Every figure here is our choice of a plausible part. Before using real instruments, copy this
# file, fill in the addresses, and replace each value under `limits` from your own parts' manuals.
description: A coherent link scaled down to a few MBd, for a bench-top generator and scope
instruments:
  laser:
    driver: santec-tsl570
    address:
    settle: 1 s
    limits: {power: 13 dBm}
  spool: {driver: manual}
  attenuator: {driver: manual, attenuation: 0 dB}
  generator:
    driver: keysight-33500
    address:
    options: {model: 33522B}
    latency: 20 ms
    throughput: 500 kHz           # samples a second over its link
    channels: 2
    memory: 1000000
    bits: 16
    noise: 0.1 mV
    limits: {voltage: 2 V}
  digitizer:
    driver: infiniivision
    address:
    options: {model: DSOX3024T}
    latency: 20 ms
    throughput: 500 kHz
    channels: 4
    memory: 500000
    bits: 8
    noise: 20 mV                  # with that of the receivers' amplifiers
    delay: 3.13 us                # for the twin; the receiver finds it in each record
fiber: {length: 80 km, beta2: -21.75 ps^2/km, gamma: 1.3 /(W km), loss: 0.2 dB/km}
link:
  spans: 2
  monitors: every-span
  modulator_loss: 10 dB
  noise_figure: 5 dB
