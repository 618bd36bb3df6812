from tests.support.tclab_model import errors_after


def test_the_tclab_preset_holds_its_setpoint_after_two_hours(rig):
    assert max(map(abs, errors_after(rig, hours=2))) < 0.5
