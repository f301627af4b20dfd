"""A pytest plugin that writes down each command line that other tests generate for vLLM and SGLang."""

import json
import os
from dataclasses import asdict

from hostctl.engines import launch
from tests.real_engines.lines import command_line


def pytest_configure(config):
    generate = launch.engine_arguments

    def generate_and_record(fleet, service):
        if service.runtime and service.runtime.engine in ("vllm", "sglang") and service.model:
            line = command_line(service, generate(fleet, service))
            with open(os.environ["RECORDED_LINES"], "a") as file:  # noqa: PTH123
                print(json.dumps(asdict(line)), file=file)
        return generate(fleet, service)

    launch.engine_arguments = generate_and_record
