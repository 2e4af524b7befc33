"""Reading and writing videos, frame by frame."""

USUAL_RATE = 25  # frames a second, where a video states none
WEAK_SCORE = 0.1  # from here up, a detection under the threshold keeps a known object's track alive
