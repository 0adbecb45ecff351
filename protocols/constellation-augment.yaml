description: Rebuild constellations from half their symbols; needs the autoencoder extra
experiment: constellation
bench: coherent-link
link:
  baud_rate: 64 GBd
  power: -1 dBm
  set: fresh                          # or repeated, or impaired
  scenarios:
    optimal: {runs: 50}
    sub-optimal: {runs: 20, first_span: 60 km, attenuation: 4 dB}
    degradation: {runs: 20, first_span: 40 km, attenuation: 8 dB}
subsets: 50                           # random halves of each test constellation
compressor: {method: autoencoder, bins: 64, numbers: 8, halves: fine-tuned}
compare:
  - {method: autoencoder, bins: 64, numbers: 8}
  - {method: autoencoder, bins: 64, numbers: 8, halves: zero-shot}
  - {method: autoencoder, bins: 64, numbers: 8, halves: from-scratch}
  - {method: log-cholesky-pca}
  - {method: log-cholesky-pca, halves: zero-shot}
