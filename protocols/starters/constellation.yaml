# Keep each 16QAM constellation as a few numbers.
experiment: constellation
bench: coherent-lab
# data: my-captures               # files or folders, in place of the bench and the link

link:
  baud_rate: 2.5 MBd
  samples_per_symbol: 8           # on real instruments, 8 or more
  power: -1 dBm                   # into each span
  scenarios:                      # each run gives a constellation at each monitor
    optimal: {runs: 10}
    # short: {runs: 10, first_span: 60 km, attenuation: 4 dB}

compressor:
  method: log-cholesky-pca        # or one-variance, mixture-pca, image-pca or autoencoder
  numbers: 3                      # kept of each constellation
