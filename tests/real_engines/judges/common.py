"""What the judges share: the exchange with the test, and a card for PyTorch to report."""

import contextlib
import io
import json
import os
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

card = SimpleNamespace(name="NVIDIA simulated", major=8, minor=6, total_memory=24 << 30, multi_processor_count=82)
GPU_COUNT = 8


def judge_all(judge):
    """Read the cases from the file that the first argument names, and write each one's error to the second."""
    errors = []
    for case in json.loads(Path(sys.argv[1]).read_text()):
        card.major, card.minor = divmod(case["capability"], 10)
        card.total_memory = case["memory_mib"] << 20
        before = dict(os.environ)
        os.environ.update(case["env"])
        errors.append(_error(judge, case["words"]))
        os.environ.clear()
        os.environ.update(before)
    Path(sys.argv[2]).write_text(json.dumps(errors))


def _error(judge, words):
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            judge(words)
    except SystemExit:
        return said.getvalue()[-500:]
    except Exception:
        return traceback.format_exc(limit=-4)
    return None
