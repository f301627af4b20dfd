import subprocess
import sys


def test_building_a_manifest_imports_nothing_slow():
    program = "import sys, hostctl.deploy.plan.manifest; print(*sys.modules)"

    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()

    assert "hostctl.engines.launch" in modules
    assert {"ansible", "jinja2", "pydantic"}.isdisjoint(modules)
