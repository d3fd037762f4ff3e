"""Twins: environments that a simulator plays."""

from .contract import Prediction, Predictor
from .factory import make_twin
from .zerosearch import noise_at

__all__ = ["Prediction", "Predictor", "make_twin", "noise_at"]
