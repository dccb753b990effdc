"""Every failpoint, under a writing guest. Each move must complete, or back out cleanly.

CI kills the agent after each effect of a cutover, and the coordinator at a few, since that costs a
change of leader each time. The soak runs the rest.
"""
import re

import pytest

from harness.lab import ROOT
from situations import SITUATIONS, survives

AGENT = {
    "plain": "save-phase sweep-copy fence suspend add-overlays resume copy-rest publish start-copy unpublish "
             "check-copy commit pivot note-switched unpublish-overlay name-destination close-claim write-definitions "
             "finish",
    "default_pause": "suspend start-copy commit pivot",
    "mirror": "start-copy unpublish free-zero-objects check-copy pivot",
    "backs_out": "abort-job start-commit note-leaving leave-overlay unpublish-overlay unfence",
    "job_aborted": "close-unused-images",
    "libvirt_wrong": "save-guest restore-guest",
    "stray_node": "note-backed-out",
    "saved_on_overlay": "take-claim blocklist merge-overlay",
    "plain_in_place": "start-copy abort-job publish start-copy-by-name pivot",
    "backs_out_in_place": "leave-overlay",
    "stray_copy_in_place": "close-unused-images",
    "libvirt_wrong_in_place": "save-guest",
    "saved_on_overlay_in_place": "merge-overlay",
    "reconnected": "suspend add-overlays start-copy-by-name note-leaving leave-overlay resume unpublish-overlay "
                   "close-claim write-definitions finish",
    "reconnected_slowly": "unpublish start-commit abort-job unfence start-copy-by-name note-leaving leave-overlay",
}
COORDINATOR = {
    "plain": "plan create-destination copy-head create-overlay create-claim ask-agent remove-overlay retire-source "
             "trash-source",
    "slow": "checkpoint",
    "labelled": "copy replay-snapshot relabel-snapshot configure-destination",
    "mirror": "resize-destination",
    "saved": "create-claim fence-source copy-final name-destination close-claim end-cutover repoint",
    "cancelled_when_fenced": "unfence close-claim end-cutover remove-destination",
    "saved_in_place": "name-destination",
    "undone": "reclaim-source",
    "undo_cancelled": "return-source",
    "qcow2_beside": "format-destination",
    "shared_beside": "publish-destination ask-readers unpublish compare end-cutover",
    "reconnected": "create-overlay create-claim ask-agent remove-overlay",
}
# These are reached by test_libvirt_states.py, test_obstacles.py, test_changes.py,
# test_neighbours.py, test_absent_hosts.py, test_reconnect.py, test_following.py,
# test_leaving.py and test_upgrades.py.
ELSEWHERE = {"give-up", "merge-forward", "remove-destination-snapshot", "remove-work-snapshot", "commit-layer",
             "trash-remains", "hold-claim", "lock-source", "note-missed", "change-parent", "give-up-following",
             "release-parent", "prove-copy"}
IN_CI = {
    ("agent", "kill"): {"plain": AGENT["plain"], "mirror": "check-copy", "backs_out": "note-leaving leave-overlay",
                        "saved_on_overlay": "merge-overlay", "plain_in_place": "publish start-copy-by-name",
                        "backs_out_in_place": "leave-overlay", "default_pause": "start-copy commit",
                        "reconnected": "add-overlays start-copy-by-name leave-overlay",
                        "reconnected_slowly": "unfence"},
    ("coordinator", "error"): {"plain": "create-destination copy-head create-claim trash-source",
                               "saved": "fence-source name-destination", "undone": "reclaim-source",
                               "undo_cancelled": "return-source"},
    ("coordinator", "kill"): {"plain": "ask-agent", "saved": "fence-source"},
}


def cases(role, effects, action):
    return [pytest.param(role, situation, f"{side}-{effect}", action,
                         marks=() if side == "after" and effect in IN_CI[role, action].get(situation, "").split()
                         else pytest.mark.soak)
            for situation, names in effects.items() for effect in names.split() for side in ("before", "after")]


def test_the_lists_name_every_effect():
    files = [path for folder in ("agents/host", "coordinator/move", "lib/cutover")
             for path in (ROOT / folder).rglob("*pp")]
    sources = "".join(path.read_text() for path in files)
    calls = r"effect\(|change_qemu\(|note\(|start_job\(disk, |effects\.run\([\w.]+,"
    effects = set(re.findall(rf'(?:{calls})\s*"([a-z-]+)"', sources))
    effects |= set(re.search(r'effect\(ends \? "([a-z-]+)" : "([a-z-]+)"', sources).groups())
    names = re.search(r"ENUM_CLASS\(\s*Action,(.*?)\)", re.sub("//.*", "", sources), re.S)[1]
    effects |= set(re.findall(r"[a-z-]+", names.replace("_", "-")))
    effects = {name for name in effects if not name.startswith("observe-")} - {"wait", "note", "park"}
    lists = AGENT, COORDINATOR
    assert effects == ELSEWHERE | {name for listed in lists for names in listed.values() for name in names.split()}


@pytest.mark.parametrize("role, situation, name, action", [
    *cases("agent", AGENT, "kill"), *cases("coordinator", COORDINATOR, "error"),
    *cases("coordinator", COORDINATOR, "kill")])
def test_failpoint(lab, scene, role, situation, name, action):
    survives(lab, scene, role, SITUATIONS[situation], name, action)
