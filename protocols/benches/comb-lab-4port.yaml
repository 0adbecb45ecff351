description: comb-lab with a WaveShaper 4000A and an N7744A, which read four lines a step
base: comb-lab
instruments:
  selector:
    address:
    ports: 4
  detector:
    driver: keysight-n774x
    address:
    ports: 4
    range: 10 dBm
    limits: {input_power: 16 dBm}
