"""Installing what a build needs from the host's own package sources. The GPU driver is never touched."""

import re
import shutil
from collections.abc import Sequence

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.job import Job, ProgramFailed
from hostctl.agent.system.programs import run_program

# needrestart, which Ubuntu runs after apt, would otherwise restart services.
_UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
_INSTALL = ("install", "--yes", "--no-install-recommends", "--no-upgrade", "--no-remove")
_WAIT_FOR_LOCK = ("-o", "DPkg::Lock::Timeout=600")
_DRIVER_PACKAGE = re.compile(
    r"^Inst ((?:libnvidia-(?:compute|ml1)|libcuda1|nvidia-(?:driver|kernel|dkms|open(?!cl))"
    r"|cuda-drivers|amdgpu-dkms)\S*)",
    re.MULTILINE,
)


def install_packages(job: Job, *choices: Sequence[str]) -> None:
    """Install the first of these sets of packages that apt can supply, or raise AgentError."""
    wanted = ", or else ".join(" ".join(packages) for packages in choices)
    advice = f"Install {wanted} on the host, and run this again."
    if not shutil.which("apt-get"):
        raise AgentError(f"packages are missing, and this host has no apt. {advice} Their names may differ there.")
    causes = []
    try:
        job.run("updating the package lists", ["apt-get", "-o", "Acquire::Retries=0", "update"], _UNATTENDED)
    except ProgramFailed as failure:  # One broken source does not spoil the others.
        causes.append(f"apt-get update said:{failure.output}")
    for packages in choices:
        simulated = run_program(["apt-get", "--simulate", *_INSTALL, *packages], check=False)
        if simulated.returncode:
            causes.append(" ".join(simulated.stderr.split()))
        elif driver := _DRIVER_PACKAGE.search(simulated.stdout):
            causes.append(f"{packages[0]} would change the GPU driver's {driver[1]}")
        else:
            command = ["apt-get", *_WAIT_FOR_LOCK, *_INSTALL, *packages]
            job.run(f"installing {' '.join(packages)}", command, _UNATTENDED)
            return
    listed = "".join(f"\n    {cause}" for cause in causes)
    raise AgentError(f"packages are missing, and apt cannot supply them:{listed}\n  {advice}")


def offered_version(package: str) -> str | None:
    """Return the version of a package that apt would install, without its epoch and revision."""
    if not shutil.which("apt-get"):
        return None
    simulated = run_program(["apt-get", "--simulate", *_INSTALL, package], check=False).stdout
    found = re.search(rf"^Inst {re.escape(package)} \((?:\d+:)?([\d.]+)", simulated, re.MULTILINE)
    return found[1] if found else None
