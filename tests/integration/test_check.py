"""What a change finds out before it stops anything. The llama-server is real."""

import pytest

from tests.lab import standins
from tests.lab.project import LLAMA_SERVER, MODEL, llama_service

GPU = ["rtx3090"]
# A build from after --no-mmap was dropped.
NEWER = f"""#!/bin/sh
case " $* " in
*" --no-mmap "*) echo "error: invalid argument: --no-mmap" >&2; exit 1 ;;
" --help ") {LLAMA_SERVER} --help | grep -v '^--mmap'; exit ;;
esac
exec {LLAMA_SERVER} "$@"
"""
SILENT = f'#!/bin/sh\ncase " $* " in *" --help "*) exit 1 ;; esac\nexec {LLAMA_SERVER} "$@"\n'
UNLINKED = "#!/bin/sh\necho 'llama-server: error while loading shared libraries: libhipblas.so.3' >&2\nexit 127\n"
CATALOGUE = {
    "hostctl_runtimes": {
        **{name: {"engine": "llamacpp", "path": f"/srv/{name}"} for name in ("newer", "silent", "unlinked")},
        "vllm": {"engine": "vllm", "path": standins.VLLM},
    },
    "hostctl_models": {
        **{name: {"path": f"/srv/{name}.gguf"} for name in ("cut", "page")},
        "sharded": {"path": "/srv/sharded-00001-of-00002.gguf"},
        "folder": {"path": "/srv/folder"},
    },
}


def vllm_service(**keys):
    args = {"gpu-memory-utilization": 0.3, "swap-space": 4, "max-model-lenn": 9, "max_num_seqs": 4}
    return llama_service(8009, GPU, runtime="vllm", model="folder", args=args) | keys


def test_what_would_not_start_is_refused_before_the_stop(host, project):
    for name, script in {"newer": NEWER, "silent": SILENT, "unlinked": UNLINKED}.items():
        host.write(f"/srv/{name}", script, mode="755")
    standins.install(host)
    host.run(
        f"head -c 9000000 {MODEL} >/srv/cut.gguf; ln -s {MODEL} /srv/sharded-00001-of-00002.gguf; mkdir /srv/folder"
    )
    host.write("/srv/page.gguf", "<!DOCTYPE html><title>Sign in</title>")

    def declare(**services):
        project.inventory({host: services}, **CATALOGUE)

    declare(chat=llama_service(8000, GPU, runtime="silent"))
    unasked = project.hostctl("deploy", "--yes")
    assert "its flags were not checked" in unasked.stdout + unasked.stderr
    pid = host.unit("chat")["MainPID"]

    host.write("/var/tmp/chat.log", "kept", mode="666")
    declare(
        chat=llama_service(8000, GPU, runtime="newer", args={"no-mmap": True, "ctx-sise": 512}),
        bare=llama_service(8001, args=["--log-file", "/var/tmp/chat.log", "--flash-attn", "--jinja"]),
        value=llama_service(8002, args={"cache-type-k": "q9"}),
        dangling=llama_service(8003, args=["--chat-template-kwargs", "{}", "--api-prefix"]),
        unlinked=llama_service(8004, runtime="unlinked"),
        vllm=vllm_service(),
    )
    refusal = project.hostctl("deploy", "--yes", expect=1).stderr
    for words in [
        "no longer takes --no-mmap; use --load-mode none [flag-removed]",
        "does not take --ctx-sise; did you mean --ctx-size? [flag-unknown]",
        "unknown value for --flash-attn: '--jinja'; give --flash-attn a value",
        "Unsupported cache type: q9",
        "--api-prefix has no value",
        "cannot run: llama-server: error while loading shared libraries: libhipblas.so.3",
        "no longer takes --swap-space; remove it",
        "did you mean --max-model-len?",
    ]:
        assert words in refusal
    assert "max_num_seqs" not in refusal
    assert host.output("cat /var/tmp/chat.log") == "kept"

    declare(
        chat=llama_service(8000, GPU, model="cut"),
        page=llama_service(8001, model="page"),
        sharded=llama_service(8002, model="sharded"),
        long=llama_service(8003, GPU, args={"ctx-size": 2_000_000, "gpu-layers": 99}),
    )
    refusal = project.hostctl("deploy", "--yes", expect=1).stderr
    for words in ["cut.gguf: it is cut short", "it is a web page", "00002-of-00002.gguf: this part", "[does-not-fit]"]:
        assert words in refusal
    assert "it is cut short" in project.hostctl("fit", "chat", expect=1).stderr
    assert host.unit("chat")["MainPID"] == pid


@pytest.mark.parametrize("engine", ["podman", pytest.param("docker", marks=pytest.mark.exhaustive)])
def test_an_image_is_asked_for_its_flags(lab, project, engine):
    host = lab.host("dankserver", variant="full")
    standins.install(host)
    standins.make_image(host, engine, "localhost/vllm:nightly", "vllm")
    host.run("mkdir /srv/folder")
    image = {"engine": "vllm", "image": "localhost/vllm:nightly", "container_engine": engine}
    project.inventory({host: {"boxed": vllm_service()}}, **CATALOGUE | {"hostctl_runtimes": {"vllm": image}})

    assert "its image no longer takes --swap-space" in project.hostctl("deploy", expect=1).stderr
    assert host.output(f"{engine} ps --all --quiet") == ""
