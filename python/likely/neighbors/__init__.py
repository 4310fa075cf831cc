"""Exact nearest neighbours, prediction from them, and statistics of all pairwise distances."""

from likely.neighbors.concentration import (
    Concentration,
    ConcentrationCurve,
    curse_of_dimensionality,
    distance_concentration,
)
from likely.neighbors.energy import (
    distance_correlation,
    distance_covariance,
    energy_distance,
    energy_test,
    independence_test,
)
from likely.neighbors.knn import (
    NeighborClassifier,
    NeighborRegressor,
    knn_classifier,
    knn_regressor,
)
from likely.neighbors.pairwise import DistanceSummary, distance_summary, pairwise_distances
from likely.neighbors.tree import KDTree

__all__ = [
    "Concentration",
    "ConcentrationCurve",
    "DistanceSummary",
    "KDTree",
    "NeighborClassifier",
    "NeighborRegressor",
    "curse_of_dimensionality",
    "distance_concentration",
    "distance_correlation",
    "distance_covariance",
    "distance_summary",
    "energy_distance",
    "energy_test",
    "independence_test",
    "knn_classifier",
    "knn_regressor",
    "pairwise_distances",
]
