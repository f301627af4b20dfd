"""Disposable hosts with real systemd and sshd, and simulated GPUs. See docs/internals/testing.md.

A test gets these fixtures:

    host              a fresh dankserver (host.py)
    lab, module_lab   `lab.boot("donherm", "spark")`; hosts last for the test, or for its file (lab.py)
    project           a scratch folder to run hostctl and the playbook from (project.py)

    def test_a_service_waits_for_a_late_driver(host, project):
        project.inventory({host: {"chat": llama_service(8000, ["rtx3090"])}})
        project.hostctl("deploy")
        host.simulate(driver_delay_s=5)

        host.power_cut()

        assert "Paris" in wait_until(lambda: host.ask(8000))

A host's name, or its `hardware`, gives it its cards:

    dankserver   an RTX 3090
    donherm      two R9700s at 0000:03:00.0 and 0000:07:00.0, and an iGPU
    spark        a GB10 with unified memory
    twins        an RTX 3090 and an RTX 4090, which CUDA and NVML number in opposite orders
    any other    none

Each host has these in /opt/lab:

    bin/llama-server     the real server. It holds LAB_GPU_MIB (1000) on each card that --device names, or on each
                         that it can see. Without that variable it spills to the CPU as a GPU build does
    models/small.gguf    the model
    uv                   uv's program and its wheel; neither is installed
    bin/hold             `hold MIB [--graphics or --mps] [--device NAMES] [-- PROGRAM...]` holds GPU memory
    bin/gpu-sim          `gpu-sim '{"driver": "mismatch"}'` switches a fault; NO_FAULTS in hardware.py lists them
    bin/make-image       `make-image podman NAME` imports a small image, in the `full` variant

The `full` variant adds Podman, Docker, git, CMake and gcc, and 1 GB to the cache. There, sources.py serves what a
runtime or a model is fetched from.

The simulation covers libnvidia-ml.so.1, amdsmi, sysfs, KFD, fdinfo, the device nodes and the Spark's /proc/meminfo;
pynvml is real. A process sees the cards whose device nodes it can open, in a unit or a container too. They are
filtered and ordered by CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER, ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES.
MemoryMax= and DeviceAllow= have no effect on them. Hosts share this machine's kernel, and so its boot id.

Hosts are on a private bridge in 198.18.0.0/15. LAB_ID (0 to 31) keeps the labs of several clones apart, and LAB_SUITE
picks the Debian release (bookworm). A test run or a benchmark borrows a lab of its own, which is removed even if the
run is killed.
"""
