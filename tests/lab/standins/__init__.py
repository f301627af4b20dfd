"""Puts the stand-ins on a lab host: as programs, as wheels and as images. See README.md."""

import base64
import io
import zipfile
from pathlib import Path

FOLDER = "/opt/standins"
SOURCES = [path for path in sorted(Path(__file__).parent.iterdir()) if path.suffix in (".py", ".flags")]
VLLM = f"{FOLDER}/bin/vllm"
SGLANG = f"{FOLDER}/bin/sglang"
RPC_LLAMA = f"{FOLDER}/rpc/llama-server"
CHECKPOINT = f"{FOLDER}/checkpoint"
WHEELS = f"{FOLDER}/wheels"
# The real parser reads all of the example's flags, and the last ones keep its memory small.
# It holds what the example's real models would, or their proof would find them to be mostly on the CPU.
FORK = """\
#!/bin/sh
LAB_GPU_MIB=24000 exec /opt/lab/bin/llama-server "$@" --ctx-size 512 --batch-size 64 --ubatch-size 64 --no-warmup
"""
SGLANG_COMMANDS = "if sys.argv.pop(1) != 'serve': sys.exit(print('sglang version: %s'))"
TORCH = """\
from types import SimpleNamespace
__version__ = "2.14.0+cu130"
version = SimpleNamespace(cuda="13.0")
cuda = SimpleNamespace(is_available=lambda: True)
"""
TENSORS = b'{"model.norm.weight": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}'
UNPACK = f"mkdir -p {FOLDER} && cd {FOLDER} && base64 -d >all.zip && python3 -m zipfile -e all.zip . && chmod -R a+rx ."
IMAGE = """
root=$(mktemp -d) && chmod 755 $root && cd $root && mkdir -p bin etc root tmp usr/local/bin
echo root:x:0:0::/root:/bin/sh >etc/passwd
python=$(readlink -f /usr/bin/python3) && library=/usr/lib/${python##*/}
cp /bin/busybox bin && for applet in sh sleep; do ln -s busybox bin/$applet; done
cp --parents -pr $python $library /opt/lab/bin/hold /opt/standins .
cp --parents $(ldd $python $library/lib-dynload/_ssl* | grep -o '/[^ :]*' | sort -u) . && ln -s $python usr/bin/python3
cp /opt/standins/bin/vllm /opt/standins/bin/ninja usr/local/bin && cp -r /opt/standins/image/sglang .$library
tar -c . | ENGINE import --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' CHANGES - NAME && cd / && rm -r $root
"""


def program(call, before=""):
    """A script that runs a stand-in. The folder goes first on the path, ahead of a wheel's package of that name."""
    module = call.partition(".")[0]
    load = f"{module} = type(sys)('standin'); vars({module}).update(runpy.run_path('{FOLDER}/{module}.py'))"
    return f"#!/usr/bin/python3\nimport runpy, sys\nsys.path.insert(0, '{FOLDER}')\n{before}\n{load}\n{call}\n"


def archive(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as folder:
        for name, content in files.items():
            folder.writestr(name, content)
    return packed.getvalue()


def wheel(project, version, files):
    info = f"{project}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    return {f"wheels/{project}-{version}-py3-none-any.whl": archive(files)}


def install(host, vllm="0.19.0", sglang="0.5.14"):
    """The programs and images are those releases. There is a wheel for each release of vLLM that has a flag list."""
    files = {path.name: path.read_bytes() for path in SOURCES} | {
        "bin/vllm": program(f"vllm.main({vllm!r})"),
        "bin/sglang": program(f"sglang.main({sglang!r})", SGLANG_COMMANDS % sglang),
        "image/sglang/__init__.py": "",
        "image/sglang/launch_server.py": program(f"sglang.main({sglang!r})"),
        "rpc/llama-server": program("rpc.head()"),
        "rpc/rpc-server": program("rpc.worker()"),
        "bin/fork": FORK,
        "bin/ninja": "#!/bin/sh\n",
        "checkpoint/config.json": '{"model_type": "stand-in"}',
        "checkpoint/model.safetensors": len(TENSORS).to_bytes(8, "little") + TENSORS + bytes(2),
    }
    for version in (path.stem.removeprefix("vllm-") for path in SOURCES if path.match("vllm-*.flags")):
        script = program(f"vllm.main({version!r})")
        entry = {f"vllm-{version}.dist-info/entry_points.txt": "[console_scripts]\nvllm = vllm_standin:main\n"}
        entry[f"vllm-{version}.dist-info/entry_points.txt"] += "ninja = builtins:print\n"
        entry |= {"torch.py": TORCH, "vllm/__init__.py": "", "vllm/_C.py": "", "vllm/entrypoints/cli/main.py": ""}
        files |= wheel("vllm", version, entry | {"vllm_standin.py": f"def main():\n    exec({script!r}, {{}})\n"})
    host.run(UNPACK, stdin=base64.b64encode(archive(files)).decode())


def make_image(host, container_engine, name, engine):
    """An image that starts as the official one does: vLLM's with `vllm serve`; NVIDIA's and SGLang's with nothing."""
    changes = """--change 'ENTRYPOINT ["vllm", "serve"]'""" if engine == "vllm" and "nvcr.io" not in name else ""
    host.run("set -e" + IMAGE.replace("ENGINE", container_engine).replace("CHANGES", changes).replace("NAME", name))
