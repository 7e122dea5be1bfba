"""scikit-learn's k-means, Gaussian mixture and PCA, on translated loops."""

from phasefit.mining.kmeans import KMeans
from phasefit.mining.mixture import GaussianMixture
from phasefit.mining.pca import PCA

__all__ = ["PCA", "GaussianMixture", "KMeans"]
