"""Videos: their frames, the objects that pass through them, and drawn copies."""

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".3g2", ".vob", ".m2v"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)
USUAL_RATE = 25  # frames a second, where a video states none
WEAK_SCORE = 0.1  # from here up, a detection under the threshold keeps a known object's track alive
