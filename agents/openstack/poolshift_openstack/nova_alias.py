"""Nova loads compute drivers only from nova.virt, and a file that pip put there could be hidden by a Nova from an RPM.

poolshift_openstack.pth imports this module whenever Python starts, so it must stay small.
"""
import os
import sys


class Finder:
    @staticmethod
    def find_spec(name: str, _path: object = None, _target: object = None) -> object:
        if name != "nova.virt.poolshift":
            return None
        from importlib.util import spec_from_file_location
        return spec_from_file_location(name, os.path.join(os.path.dirname(__file__), "nova_entry.py"))


sys.meta_path.append(Finder)  # type: ignore[arg-type]
