"""The Compose importer against the real `docker compose config`, which needs no daemon."""

import json
import os
import subprocess

import pytest

from hostctl.onboard.parsers.local import import_file
from tests.lab import assets

BASE = """\
services:
  engine:
    image: vllm/vllm-openai:v0.19.0
    volumes: ["./templates:/templates"]
    env_file: engine.env
"""
INCLUDED = """\
services:
  included:
    image: ollama/ollama
    volumes: ["./${PART}:/part", "pulled:/root/.ollama"]
volumes:
  pulled:
"""
COMPOSE = """\
include: [more/compose.yml]
services:
  plain:
    extends: {file: common/base.yml, service: engine}
    command: org/m
    environment: {WHO: "${COMPOSE_PROJECT_NAME}"}
    volumes:
      - ~/.cache/huggingface:/root/.cache/huggingface
      - ../models:/models:ro
      - own:/own
      - named:/named
      - outside:/outside
      - {type: bind, source: data, target: /data}
      - {type: volume, source: own, target: /again}
  joined:
    image: ollama/ollama
    networks: {back: {aliases: [brain]}}
  guest:
    image: ollama/ollama
    networks: [theirs]
volumes:
  own:
  named: {name: exactly}
  outside: {external: true}
networks:
  back:
  theirs: {external: true}
"""


@pytest.mark.parametrize(
    ("head", "dotenv"), [("", ""), ("name: stated\n", ""), ("name: stated\n", "COMPOSE_PROJECT_NAME=chosen\n")]
)
def test_volumes_networks_and_paths_are_those_of_compose(tmp_path, head, dotenv):
    folder = tmp_path / "_My AI.stack"
    files = {"compose.yml": head + COMPOSE, ".env": dotenv, "common/base.yml": BASE, "common/engine.env": "A=1\n"}
    files |= {"more/compose.yml": INCLUDED, "more/.env": "PART=one\n"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [assets.compose() / "bin/docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env={"HOME": os.environ["HOME"]}, capture_output=True, check=True)
    real = json.loads(done.stdout)

    services = {service.name: service for service in import_file(folder / "compose.yml").services}

    assert services.keys() == real["services"].keys()
    for name, expected in real["services"].items():
        container = services[name].container
        mounts = {
            each["target"]: real["volumes"][each["source"]]["name"] if each["type"] == "volume" else each["source"]
            for each in expected.get("volumes", ())
        }
        assert {volume.split(":")[1]: volume.split(":")[0] for volume in container.values("volume")} == mounts
        ((network, settings),) = expected["networks"].items()
        assert container.values("network") == [real["networks"][network]["name"]]
        assert container.values("network-alias") == [name, *(settings or {}).get("aliases", ())]
        assert services[name].env == expected.get("environment", {})
