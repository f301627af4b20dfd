"""`status` of a host with a gateway, as that answers, hangs, stops and crashes."""

from tests.lab.gateway import GATEWAY, RUNTIMES, install_light_server, light_service
from tests.lab.waiting import wait_until

UNIT = "hostctl-gateway"


def test_status_tells_of_a_gateway_that_hangs_stops_or_keeps_crashing(host, project):
    install_light_server(host)
    chat = light_service("chat", 8000, aliases=["default"])
    services = {"chat": chat, "spare": light_service("spare", 8001, state="disabled")}
    project.inventory({host: services}, hostctl_runtimes=RUNTIMES, hostctl_gateway=GATEWAY)
    project.hostctl("deploy", "--yes")

    def complaint():
        return project.hostctl("status", "--check", expect=1).stdout

    screen = project.hostctl("status", env={"COLUMNS": "80"}).stdout
    assert f"gateway ready at http://{host.address}:4000/v1 (key)" in screen
    assert "chat, default" in screen
    assert "spare" not in screen
    assert screen.splitlines()[-1].startswith("Nothing needs attention: 1 service ready")

    host.run(f"systemctl kill -s STOP {UNIT}")
    assert "its gateway is unhealthy: /health on port 4000 gives no answer" in complaint()
    host.run(f"systemctl kill -s CONT {UNIT} && systemctl stop {UNIT}")
    assert "its gateway is stopped" in complaint()
    assert host.unit(UNIT)["ActiveState"] == "inactive"

    host.write(f"/run/systemd/system/{UNIT}.service.d/broken.conf", "[Service]\nExecStart=\nExecStart=/bin/false\n")
    host.run(f"systemctl daemon-reload && systemctl start --no-block {UNIT}")
    wait_until(lambda: host.unit(UNIT)["NRestarts"] != "0")
    assert "its gateway is failed" in complaint()
