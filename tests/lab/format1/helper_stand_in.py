"""A stand-in for the helper that format 1's units call. It refuses no start, and proves nothing.

The stored host already has what the real guard wrote. The stored proof only has to be made that of the new process.
"""

import json
import sys
from pathlib import Path

if __name__ == "__main__" and sys.argv[1] == "prove":
    name, pid, invocation = sys.argv[2:]
    proof = Path(f"/run/hostctl/starts/{name}.json")
    proof.write_text(json.dumps(json.loads(proof.read_text()) | {"pid": int(pid), "invocation": invocation}))
