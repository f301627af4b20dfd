"""`fit` and `check`: their accuracy against real engines, their speed, and their memory on hostile files.

llama.cpp's compute rule was fitted to the public logs, so only the real server tests it independently. Compute is
scored on one GPU only: the one log of two cards shows 1,009 MiB, where 827 are predicted.
"""

import re
import shutil
import struct
import time

from tests.benchmarks.harness import Figure, lab_and_project, medians, peak_rss_mb, scratch_project
from tests.lab.project import MODEL, llama_service
from tests.lab.system import REPOSITORY
from tests.unit.fit import files, logs

REAL_SERVER = "/opt/lab/llama/bin/llama-server"
REAL_FLAGS = (
    "-c 512",
    "-c 4096",
    "-c 3000 -np 3 -ctk q8_0 -ctv q4_0",
    "-c 8192 -np 1 -fa off",
    "-c 20000 -np 2",
    "-c 65536 -np 1 -ub 1024 -ctk q8_0 -ctv q8_0",
)
START_AND_STOP = """
{server} -m {model} -t 1 --no-warmup -v {flags} >/tmp/log 2>&1 &
while kill -0 $! && ! grep -q 'server is listening' /tmp/log; do sleep 0.1; done
kill $!; wait; cat /tmp/log
"""


def measure():
    yield from against_public_logs()
    yield from against_the_real_server()
    yield from speed()
    yield from hostile_files()


def worst(name, errors, unit, limit):
    log, error = max(errors.items(), key=lambda item: abs(item[1]))
    return Figure(f"{name}, worst of {len(errors)}", abs(error), unit, at_most=limit, detail=f"{log}: {error:+.2f}")


def against_public_logs():
    with scratch_project() as project:
        errors = {log["id"]: logs.errors_of(log, project.folder) for log in logs.LOGS}
        undated = [log for log in logs.LOGS if "no build number" in log.get("remark", "")]
        misses = {log["id"]: logs.errors_of(log | {"version": None}, project.folder).compute_mib for log in undated}
    for engine, limit in logs.CACHE_LIMIT_PERCENT.items():
        own = {log["id"]: errors[log["id"]].cache_percent for log in logs.LOGS if log["engine"] == engine}
        yield worst(f"{engine} cache and state", own, "%", limit)
    compute = {name: each.compute_mib for name, each in errors.items() if each.compute_mib is not None}
    yield worst("compute on one GPU", compute, "MiB", logs.COMPUTE_LIMIT_MIB)
    yield worst("a known miss: compute of a later build whose number is not given", misses, "MiB", None)
    totals = {name: each.total_percent for name, each in errors.items() if each.total_percent is not None}
    yield worst("total less overhead, against llama.cpp's projection", totals, "%", logs.TOTAL_LIMIT_PERCENT)


def against_the_real_server():
    errors = {"weights": {}, "kv_cache": {}, "compute": {}}
    with lab_and_project() as (lab, project):
        host = lab.host("cpu")
        services = {f"s{n}": llama_service(state="disabled", args=flags.split()) for n, flags in enumerate(REAL_FLAGS)}
        project.inventory({host: services})
        for name, flags in zip(services, REAL_FLAGS, strict=True):
            log = host.output(START_AND_STOP.format(server=REAL_SERVER, model=MODEL, flags=flags))
            need = project.json("fit", name)["need"]
            for part, label in {"weights": "model", "kv_cache": "KV", "compute": "compute"}.items():
                logged = float(re.findall(rf"{label} buffer size = +([\d.]+) MiB", log)[-1])
                error = need[f"{part}_mib"] - logged
                errors[part][flags] = error if part == "compute" else error / logged * 100
    yield worst("real llama-server: weights", errors["weights"], "%", 1)
    yield worst("real llama-server: cache", errors["kv_cache"], "%", 1)
    yield worst("real llama-server: compute", errors["compute"], "MiB", logs.COMPUTE_LIMIT_MIB)


def speed():
    with scratch_project() as project:
        shutil.copytree(REPOSITORY / "inventory", project.folder / "inventory")
        # As large a vocabulary, and as many tensors, as Qwen3.6-35B has.
        words = [f"token{number}" for number in range(248320)]
        keys = logs.gguf_keys(logs.LOGS[0]["shape"]) | {"tokenizer.ggml.tokens": words, "tokenizer.ggml.merges": words}
        tensors = {f"blk.{number % 40}.t{number}.weight": 30e9 // 733 for number in range(733)}
        model = files.write_gguf(project.folder / "30gb.gguf", keys, tensors)
        commands = {"fit": ("fit", "--", "llama-server", "-m", model, "-c", "65536"), "check": ("check",)}
        contenders = {"ansible-inventory": lambda: project.run("ansible-inventory", "--list")}
        for name, words in commands.items():
            contenders[f"{name} after an edit"] = contenders[name] = lambda words=words: project.hostctl(*words)

        def forget(name):
            if "edit" in name:
                shutil.rmtree(project.folder / ".cache", ignore_errors=True)

        seconds = medians(contenders, before=forget)
    base = seconds.pop("ansible-inventory")
    for name, own in seconds.items():
        detail = f"{own:.2f} s, ansible-inventory --list {base:.2f} s"
        yield Figure(f"{name}, beyond ansible-inventory", own - base, "s", at_most=0.5, detail=detail)


def hostile_files():
    """Each is as large as the readers' limits allow."""
    with scratch_project() as project:
        folder = project.folder
        shutil.copytree(REPOSITORY / "inventory", folder / "inventory")
        lists = {f"k{number}": list(range(10**6, 10**6 + 1024)) for number in range(1023)}
        tensors = {f"{number:0250}": 32 for number in range(50_000)}
        files.write_gguf(folder / "crowded.gguf", lists | {"general.architecture": "x"}, tensors)
        with (folder / "strings.gguf").open("wb") as file:
            file.write(b"GGUF" + struct.pack("<IQQQcIIQ", 3, 1, 1, 1, b"k", 9, 8, 3_000_000))
            file.truncate(1 << 30)
        files.write_checkpoint(folder / "config").joinpath("config.json").write_text(f'{{"a": [{"{}," * 1_390_000}0]}}')
        files.write_checkpoint(folder / "entries", shards=[{f"{number:0400}": 1 for number in range(135_000)}])
        commands = {name: ("llama-server", "-m", folder / name) for name in ("crowded.gguf", "strings.gguf")}
        commands |= {name: ("vllm", "serve", folder / name) for name in ("config", "entries")}
        peaks, seconds = {}, {}
        for name, words in commands.items():
            began = time.perf_counter()
            fit = ("sh", "-c", 'hostctl fit --offline -- "$@" 2>/dev/null; test $? -le 1', "sh", *words)
            peaks[name] = peak_rss_mb(*fit, cwd=folder, env=project.env)
            seconds[name] = time.perf_counter() - began
    yield worst("memory on a hostile file", peaks, "MB", 200)
    yield worst("time on a hostile file", seconds, "s", None)
