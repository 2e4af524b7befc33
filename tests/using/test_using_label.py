"""Labelling where there may be no MXNet."""

import pytest

from labelling_server import box, in_thread, write_photos
from owls import owl_weights  # noqa: F401
from rexdet.core.runtime.availability import has_mxnet


@pytest.mark.usefixtures("owl_weights")
def test_proposals_and_refits_need_no_mxnet_and_training_says_how(tmp_path):
    write_photos(tmp_path / "photos", 2)
    with in_thread(tmp_path / "photos", classes="pear", out=tmp_path / "out") as client:
        first, second = client.ids.values()
        client.save(first, [box("pear", 5, 5, 40, 40)])
        model = "OWL-ViT, refitted to 1"
        state = client.until(lambda state: state["assistant"]["model"] == model, second)
        assert second in state["assistant"]["ready"]
        assert {shape["label"] for shape in client.read(second)["proposals"]} == {"pear"}
        client.post("classes/rename", name="pear", to="plum")
        assert {shape["label"] for shape in client.read(second)["proposals"]} == {"plum"}
        if not has_mxnet():
            assert "needs MXNet" in state["training"]["impossible"]
            client.ask("POST", "/api/training/start", {}).refused(400, "needs MXNet")
