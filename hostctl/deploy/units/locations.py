"""Where this installation keeps the collection homelab.hostctl, and with it the unit templates."""

from pathlib import Path

import hostctl

_BESIDE = Path(hostctl.__file__).parents[1]
# The second is where an editable install links it.
COLLECTIONS = _BESIDE / ".editable" if (_BESIDE / ".editable").is_dir() else _BESIDE
TEMPLATES = COLLECTIONS / "ansible_collections/homelab/hostctl/roles/services/templates"
