"""Twins: environments that a simulator plays."""

from .contract import Prediction, Predictor
from .factory import make_twin, make_twin_vec
from .twin import Twin
from .zerosearch import noise_at

__all__ = ["Prediction", "Predictor", "Twin", "make_twin", "make_twin_vec", "noise_at"]
