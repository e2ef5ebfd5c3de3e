"""The experiments of Yamanari et al. 2016, repeated on simulated samples."""
