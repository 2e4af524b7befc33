"""Follow stored detections with the trackers of `trackers`, and print each frame's tracked boxes.

Each gets the frame rate, the detector's threshold, and as many frames of proof as rexdet asks for.
"""

import json
import sys
from pathlib import Path

import numpy as np
import supervision as sv
import trackers

frames = [np.array(rows).reshape(-1, 6) for rows in json.loads(Path(sys.argv[1]).read_text())]
rate, threshold = map(float, sys.argv[2:])
shared = {"frame_rate": rate, "minimum_consecutive_frames": 4, "high_conf_det_threshold": threshold}
starts = {"track_activation_threshold": threshold}
peers = {
    "ByteTrack": trackers.ByteTrackTracker(**shared, **starts),
    "OC-SORT": trackers.OCSORTTracker(**shared),
    "BoT-SORT": trackers.BoTSORTTracker(**shared, **starts, enable_cmc=False),  # a fixed camera
}


def follow(tracker, rows):
    given = sv.Detections(rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int))
    found = tracker.update(given)
    return np.c_[found.tracker_id, found.xyxy][found.tracker_id >= 0].tolist() if len(found) else []


print(json.dumps({name: [follow(one, rows) for rows in frames] for name, one in peers.items()}))
