import pytest

from hostctl.agent.prepare import images


@pytest.mark.parametrize("image", ["registry.example.org/a/b:1", "localhost/a", "hub:5000/a@sha256:00"])
def test_only_a_short_name_means_docker_hub(image):
    assert images.with_registry(image) == image
    assert images.with_registry("lmsysorg/sglang:v0.5") == "docker.io/lmsysorg/sglang:v0.5"
    assert images.with_registry("ubuntu:24.04") == "docker.io/ubuntu:24.04"
