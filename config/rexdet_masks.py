"""The quickest way to instance masks: `rexdet_fast` with a light mask branch."""

from rexdet.config import based_on

config = based_on("rexdet_fast")
config.model.masks = True
