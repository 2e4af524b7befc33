"""For a handful of labelled pictures: a few layers on frozen OWL-ViT, fitted in seconds."""

from rexdet.config import Config, OwlSettings

config = Config(model=OwlSettings())
