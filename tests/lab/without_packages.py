"""A pytest plugin under which `hostctl.agent` sees the standard library alone, unlike its tests."""

import builtins
import sys

# The vendors' bindings are not installed here. A test may put a stand-in in their place.
VISIBLE = {*sys.stdlib_module_names, "hostctl", "pynvml", "amdsmi"}
plain_import = builtins.__import__


def guarded_import(name, globals=None, locals=None, fromlist=(), level=0):  # noqa: A002
    importer = (globals or {}).get("__name__", "")
    if importer.startswith("hostctl.agent") and level == 0 and name.partition(".")[0] not in VISIBLE:
        raise ModuleNotFoundError(f"{importer} imports {name}, which a host does not have", name=name)
    return plain_import(name, globals, locals, fromlist, level)


def pytest_configure():
    builtins.__import__ = guarded_import
