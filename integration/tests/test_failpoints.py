"""Every failpoint, under a writing guest. Each move must complete, or back out cleanly.

CI kills the agent after each effect of a cutover, and the coordinator at a few, since that costs a
change of leader each time. The soak runs the rest.
"""
import re

import pytest

from harness.failpoints import armed
from harness.lab import ROOT
from situations import SITUATIONS

AGENT = {
    "plain": "save-intent fence suspend add-overlay copy-last-diff publish start-copy commit pivot "
             "note-switched write-definitions resume finish",
    "mirror": "unpublish snapshot-both compare-mirror",
    "backs_out": "abort-job start-commit leave-overlay unfence",
    "job_aborted": "note-backing-out",
    "libvirt_wrong": "save-guest restore-guest",
    "stray_node": "close-strays",
    "saved_on_overlay": "merge-overlay",
    "throttled": "apply-throttle lift-throttle",
}
COORDINATOR = {
    "plain": "plan create-destination take-work-snapshot copy compare create-overlay ask-agent "
             "remove-overlay remove-work-snapshot retire-source trash-source",
    "slow": "checkpoint",
    "labelled": "replay-snapshot relabel-snapshot configure-destination",
    "mirror": "resize-destination remove-destination-snapshot",
    "throttled": "throttle unthrottle",
    "saved": "fence-source copy-final publish-destination repoint",
    "cancelled_when_fenced": "unfence-source remove-destination",
}
# It needs a guest that libvirt has lost; test_libvirt_states.py reaches it.
ELSEWHERE = {"give-up"}
IN_CI = {
    ("agent", "kill"): " ".join(AGENT[situation] for situation in ("plain", "mirror")),
    ("coordinator", "error"): "create-destination copy fence-source publish-destination trash-source",
    ("coordinator", "kill"): "ask-agent fence-source",
}


def cases(role, effects, action):
    return [pytest.param(role, situation, f"{side}-{effect}", action,
                         marks=() if side == "after" and effect in IN_CI[role, action].split() else pytest.mark.soak)
            for situation, names in effects.items() for effect in names.split() for side in ("before", "after")]


def test_the_lists_name_every_effect():
    sources = "".join(path.read_text() for folder in ("agents/host", "coordinator/move")
                      for path in (ROOT / folder).iterdir())
    effects = set(re.findall(r'(?:effect\(|effects\.run\([\w.]+, )"([a-z-]+)"', sources))
    for enum in ("Step", "Action"):
        effects |= set(re.findall(r'"([a-z-]+)"', re.search(rf"names\({enum} .*?;", sources, re.S)[0]))
    effects = {name for name in effects if not name.startswith("observe-")} - {"wait", "note", "park"}
    assert effects == ELSEWHERE | set(" ".join([*AGENT.values(), *COORDINATOR.values()]).split())


@pytest.mark.parametrize("role, situation, name, action", [
    *cases("agent", AGENT, "kill"), *cases("coordinator", COORDINATOR, "error"),
    *cases("coordinator", COORDINATOR, "kill")])
def test_failpoint(lab, scene, role, situation, name, action):
    with armed(lab, role, name, action) as point, SITUATIONS[situation](lab, scene) as ending:
        member = point.reached()
        if action == "kill":
            lab.control("kill", member)
            lab.control("start", member)
        scene.finish(**ending)
