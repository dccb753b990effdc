"""Input that would do less than it says is named, and no load or leftover locks an operator out."""
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.failpoints import armed
from harness.lab import request, until
from scene import assert_proved


def test_a_pattern_that_matches_nothing_is_named(lab, ceph, image, name):
    count = len([one for one in ceph.names("volumes.hdd") if "poolshift-" not in one])
    drain = ("poolshift", "drain", "volumes.hdd", "--to", "volumes")
    for options in ([], ["--dry-run"]):
        assert f"none of the pool's {count} images matched --match" in lab.run(*drain, "--match", "typo*", *options)
    assert "matched --exclude" in lab.run(*drain, "--match", name, "--exclude", "typo", "--dry-run")


def test_a_query_parameter_that_has_no_effect_is_named(lab):
    def get(query):
        status, _, reply = request(lab.identity(), "GET", lab.url(lab.leader()) + query)
        assert status == 200
        return reply.get("warnings", [])
    assert get("/v1/moves?limit=1") == []
    assert "'limt'" in get("/v1/moves?limt=1")[0]
    assert "given again" in get("/v1/moves?limit=1&limit=2")[0]
    assert "'x'" in get("/v1/leader?x=1")[0]


def test_a_list_beyond_the_limit_is_refused_unread(lab, tmp_path):
    with open(tmp_path / "list", "w") as file:
        file.truncate(1 << 40)
    result = lab.attempt("poolshift", "move", "--from-file", file.name, "--to", "volumes")
    assert result.returncode == 2 and "larger than" in result.stderr


def test_commands_are_served_beside_200_long_polls(lab, image):
    url, stop = lab.url(lab.leader()), threading.Event()
    with armed(lab, "coordinator", "before-create-destination") as point, ThreadPoolExecutor(200) as clients:
        move = lab.start_move(image, "volumes")
        point.reached()
        answers = []

        def poll():
            while not stop.is_set():
                answers.append(request(lab.identity(), "GET", f"{url}/v1/moves/{move}?wait_ms=1000")[0])
        polls = [clients.submit(poll) for _ in range(200)]
        try:
            until(lambda: len(answers) >= 200, "the polls to be under way")
            assert lab.poolshift("show", move)["state"] == "copying"
            lab.poolshift("limit", move, "--bandwidth", "1G")
        finally:
            stop.set()
        assert [one.result() for one in polls] == [None] * 200 and set(answers) == {200}
    assert_proved(lab.wait(move))


def test_a_refusal_ends_with_the_code_by_which_the_manual_lists_it(lab, image):
    assert lab.attempt("poolshift", "move", image, "--to", "volume.hdd").stderr.endswith("\nError code: no-such-pool\n")
