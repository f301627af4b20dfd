import pytest

from hostctl.agent.system.containers import ContainerDetails, ContainerRef, find_container, starts_container

ID = "ab" * 32
USER = "/user.slice/user-1000.slice/user@1000.service"


@pytest.mark.parametrize(
    ("cgroup", "container"),
    [
        (f"/system.slice/docker-{ID}.scope", ContainerRef("docker", ID)),
        (f"/docker/{ID}", ContainerRef("docker", ID)),
        (f"/system.slice/chat.service/libpod-payload-{ID}", ContainerRef("podman", ID)),
        (f"{USER}/user.slice/libpod-{ID}.scope/container", ContainerRef("podman", ID, 1000)),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
    ],
)
def test_a_cgroup_names_its_container(cgroup, container):
    assert find_container(0, cgroup) == container


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/usr/bin/docker run --name=llm image", True),
        ("docker start -a llm", True),
        ("docker compose -f /srv/llm/compose.yml up -d", True),
        ("docker compose up", False),
        ("docker run --name other llm", False),
        ("docker logs -f llm", False),
        ("echo start llm", False),
    ],
)
def test_only_the_command_that_starts_a_container_is_its_starter(command, expected):
    details = ContainerDetails(
        "llm", True, "image", {"com.docker.compose.project.working_dir": "/srv/llm"}, "no", False
    )
    assert starts_container(command.split(), "/srv/other", ContainerRef("docker", ID), details) is expected
