"""No option takes another as its value, and an empty argument never stands for a default. The cases are the help's."""
import re
from concurrent.futures import ThreadPoolExecutor

import pytest


def commands(lab, *words):
    """Each with its options that take a value, and whether it has an argument."""
    text = lab.run(*words, "--help")
    yield words, re.findall(r"(?m)^ {2,10}(--[a-z-]+) [A-Z]", text), "positionals:" in text.lower()
    for name in re.findall(r"(?m)^  ([a-z][a-z-]*) ", text.lower().partition("subcommands:")[2]):
        yield from commands(lab, *words, name)


@pytest.mark.parametrize("program, least", [("poolshift", 500), ("poolshift-agent", 3), ("poolshift-coordinator", 3)])
def test_a_missing_value_is_refused(lab, program, least):
    cases = []
    for words, options, has_argument in commands(lab, program):
        cases += [((*words, *typed), option) for option in options
                  for typed in ([option + "=", "--help"], [option, ""], [option, "--help"])]
        cases += [((*words, empty), "An argument") for empty in ("", "[]") if has_argument]
    assert len(cases) >= least
    with ThreadPoolExecutor(2) as pool:
        for (words, culprit), result in zip(cases, pool.map(lambda case: lab.attempt(*case[0]), cases)):
            assert result.returncode == 2 and re.match(f"{culprit} .* Nothing was done", result.stderr), words


def test_a_value_that_begins_with_a_dash_can_be_given(lab, image):
    plan = lab.poolshift("move", image, "--to", "volumes", "--name=-x", "--dry-run")
    assert plan["destination"] == "volumes/-x"
