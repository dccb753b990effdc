import pytest

from harness.lab import ROOT


@pytest.fixture(scope="session")
def packages(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    lab.run("env", "-C", ROOT / "build", "cpack", "-G", "DEB", "-B", folder)
    lab.run("rm", "-r", folder / "_CPack_Packages")
    return folder
