"""Pictures are found where paths have backslashes. Only the paths are Windows', not the system."""

import ntpath
from types import SimpleNamespace

from rexdet.core.data.reading import finder, tree
from rexdet.core.data.reading.labels import Picture
from rexdet.core.problems import Problems


def test_namesakes_are_told_apart_by_their_folders(monkeypatch):
    for module in (finder, tree):
        monkeypatch.setattr(module, "os", SimpleNamespace(sep="\\", path=ntpath))
    paths = [r"C:\set\train\a.jpg", r"C:\set\val\a.jpg"]
    mask = r"C:\set\SegmentationObject\b.png"
    files = SimpleNamespace(root=r"C:\set", pictures=[*paths, mask])
    listed = [Picture(["a"], path.replace(".jpg", ".xml"), None) for path in paths]
    listed.append(Picture(["b"], r"C:\set\b.xml", None))
    found = finder.Finder([files], only_in_trees=False).find_all(listed, Problems())
    assert found == [*paths, None]
