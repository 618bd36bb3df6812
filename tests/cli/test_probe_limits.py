from tests.support.process import Rig
from tests.support.workbench import preset


def test_a_probe_keeps_to_a_limit_that_was_lowered_by_set(tmp_path):
    changes = {"loop": {"h": 0.1}, "parameters": {"most": 85}, "limits": {"trip": "temperature > most"}}
    with Rig(tmp_path).configure(preset("heater"), state={"x": None}, action={"u": None}, **changes) as rig:
        rig.start()("set", "most=5")
        rig.end()
        assert "already past limits.trip" in rig("probe", "--pulse", "--yes", status=1)["problems"][0]
