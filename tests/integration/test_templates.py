"""The user's own unit templates, through real systemd."""

TEMPLATE = """\
{{% extends "hostctl/command.service.j2" %}}
{{% block service %}}{{{{ super() }}}}
{}
{{% endblock %}}
"""


def test_a_template_restarts_its_service_only_when_it_yields_something_else(host, project):
    nap = {"state": "enabled", "runtime": "sleep", "args": ["9001"]}
    project.inventory({host: {"nap": nap}}, hostctl_runtimes={"sleep": {"engine": "command", "path": "/bin/sleep"}})
    project.hostctl("deploy")

    def write_template(lines):
        project.write("templates/command.service.j2", TEMPLATE.format(lines))

    def niceness():
        return host.output("ps -C sleep -o ni=").strip()

    write_template("Nice=7")
    assert "its template has changed" in project.hostctl("status").stdout
    project.playbook()
    assert niceness() == "7"
    assert "template" not in project.hostctl("status").stdout
    started = host.unit("nap")["InvocationID"]

    write_template("# Builds come first.\nNice=7")
    project.hostctl("deploy")
    assert "# Builds come first." in host.output("systemctl cat nap")
    assert host.unit("nap")["InvocationID"] == started

    write_template("Nice={{ nice }}")
    assert "templates/command.service.j2:3: " in project.hostctl("deploy", "--yes", expect=2).stderr
    assert host.unit("nap")["InvocationID"] == started

    write_template("Nice=9\nWorkingDirectory=/nowhere")
    project.hostctl("deploy", "--yes", expect=1)
    assert niceness() == "7"
    assert "/nowhere" not in host.output("systemctl cat nap")
