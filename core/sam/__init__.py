"""SAM 2.1 in onnxruntime: it turns an object's box, and clicks on it, into a mask."""

from .crops import Crop, crop_for, plan_crops
from .model import Click, Decoder, Encoding, Sam

__all__ = ["Click", "Crop", "Decoder", "Encoding", "Sam", "crop_for", "plan_crops"]
