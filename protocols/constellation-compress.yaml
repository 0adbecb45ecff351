description: Keep each 16QAM constellation of a 25-span link as three numbers
experiment: constellation
bench: coherent-link
# data: my-captures                   # files or folders, in place of the link
link:
  baud_rate: 64 GBd
  power: -1 dBm
  set: fresh                          # or repeated, or impaired
  scenarios:
    optimal: {runs: 50}
    sub-optimal: {runs: 20, first_span: 60 km, attenuation: 4 dB}
    degradation: {runs: 20, first_span: 40 km, attenuation: 8 dB}
compressor: {method: log-cholesky-pca, numbers: 3}
