"""A live stream with a line and a zone, which need no MXNet either."""

from itertools import islice

import numpy as np
from PIL import Image
from streams import PASSWORD, USER, http_camera

import rexdet as api
from helpers import ROOT

STORED = ROOT / "tests/format_3"


def test_the_objects_of_a_live_stream_are_followed_and_counted():
    picture = Image.open(STORED / "data/train/train_0000.png").convert("RGB").resize((128, 128))
    zone = {"all": [(0, 0), (128, 0), (128, 128), (0, 128)]}
    options = {"zone": zone, "line": {"middle": (64, 0, 64, 128)}, "max_detections": 1}
    with http_camera([np.asarray(picture)], 25) as port:
        address = f"http://{USER}:{PASSWORD}@127.0.0.1:{port}/ts"
        with api.predict_video(STORED / "run", address, min_score=0.1, **options) as video:
            assert any(len(frame.found) for frame in islice(video, 50))
    assert video.zones["all"].total["entered"] == sum(video.counts.values()) == 1
    assert video.lines["middle"].total == {"in": 0, "out": 0}
