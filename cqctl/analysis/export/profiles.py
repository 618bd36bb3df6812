"""The C that runs the profiles, as control/profiles.py does."""

from collections.abc import Mapping

from cqctl.analysis.export.spelling import enumeration, filled
from cqctl.config.names import hold_back_key
from cqctl.config.parameters import profiles_of
from cqctl.config.schema import Config
from cqctl.control.profiles import EARLY


def profile_parts(config: Config, places: Mapping[str, int]) -> dict[str, str]:
    """For the tick's template. They are empty without a profile."""
    profiles = profiles_of(config)
    points: list[str] = []
    entries = []
    for name, profile in profiles.items():
        first = len(points)
        points += [f"    {{{t!r}, {v!r}}}," for t, v in zip(profile.times, profile.values, strict=True)]
        entries.append(f"    {{CQCTL_PARAMETER_{name}, {first}, {len(points) - 1}, {profile.repeat:d}}},")
    notes = {name: f"{profile.times[-1]:g} s" for name, profile in profiles.items()}
    parts = {
        "profiles": filled(
            "profiles.h.in",
            names=enumeration("CQCTL_PROFILE_", notes, "CQCTL_PROFILES"),
            points="\n".join(points),
            profiles="\n".join(entries),
            early=EARLY,
        ),
        "clocks": "\n    cqctl_clock clocks[CQCTL_PROFILES]; // their `time` may be read",
        "scene_clocks": "\n    const cqctl_clock *clocks;",
        "with_clocks": ", rig->clocks",
        "run_clocks": "cqctl_run_clocks(rig->clocks, &rig->signals, rig->status == CQCTL_RUNNING)",
        "hold_back": "".join(
            f"    if (field) rig->clocks[CQCTL_PROFILE_{name}].held_back = now.value[{place}] != 0;\n"
            for name in profiles
            if (place := places.get(hold_back_key(name))) is not None
        ),
        "set_clock": filled("set_clock.h.in"),
    }
    return parts if profiles else dict.fromkeys(parts, "") | {"run_clocks": "0"}
