"""Installing what a build needs from the host's own package sources. The GPU driver is never touched."""

import re
import shutil
from collections.abc import Sequence

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.progress import Job, ProgramFailed
from hostctl.agent.system.programs import run_program

# needrestart, which Ubuntu runs after apt, would otherwise restart services.
_UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
_INSTALL = ("install", "--yes", "--no-install-recommends", "--no-upgrade", "--no-remove")
_PATIENT = ("-o", "DPkg::Lock::Timeout=600")
_DRIVER = re.compile(
    r"^Inst ((?:libnvidia-(?:compute|ml1)|libcuda1|nvidia-(?:driver|kernel|dkms|open(?!cl))"
    r"|cuda-drivers|amdgpu-dkms)\S*)",
    re.MULTILINE,
)


def install(job: Job, *choices: Sequence[str]) -> None:
    """Installs the first of these lists of packages that apt can supply."""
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
        trial = run_program(["apt-get", "--simulate", *_INSTALL, *packages], check=False)
        if trial.returncode:
            causes.append(" ".join(trial.stderr.split()))
        elif driver := _DRIVER.search(trial.stdout):
            causes.append(f"{packages[0]} would change the GPU driver's {driver[1]}")
        else:
            job.run(f"installing {' '.join(packages)}", ["apt-get", *_PATIENT, *_INSTALL, *packages], _UNATTENDED)
            return
    listed = "".join(f"\n    {cause}" for cause in causes)
    raise AgentError(f"packages are missing, and apt cannot supply them:{listed}\n  {advice}")
