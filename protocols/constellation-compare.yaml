description: The thesis's compressors beside the default; needs the autoencoder extra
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
compressor: {method: log-cholesky-pca, numbers: 3}
compare:
  - {method: autoencoder, bins: 128}
  - {method: autoencoder, bins: 64}
  - {method: autoencoder, bins: 128, numbers: 13, halves: fine-tuned}
  - {method: autoencoder, bins: 64, numbers: 8, halves: fine-tuned}
  - {method: mixture-pca}
  - {method: mixture-pca, numbers: 8}
  - {method: mixture-pca, numbers: 32}
  - {method: image-pca, bins: 64}
  - {method: image-pca, bins: 64, numbers: 8}
  - {method: image-pca, bins: 64, numbers: 32}
  - {method: one-variance}
  - {method: log-cholesky-pca, numbers: 1}
  - {method: log-cholesky-pca, numbers: 2}
  - {method: log-cholesky-pca, numbers: 8}
  - {method: log-cholesky-pca, numbers: 32}
