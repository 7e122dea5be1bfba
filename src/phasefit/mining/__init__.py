"""scikit-learn's k-means, Gaussian mixture and PCA, on translated loops."""
