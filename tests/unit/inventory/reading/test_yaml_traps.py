import pytest

from tests.unit.inventory.folder import chat_with, errors, read, write


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("args: {ts: 1,1}", "args.1: YAML read this as a key with no value; put quotes around a value with a comma"),
        ("args: {samplers: a,b}", "args.b: YAML read this as a key with no value"),
        ("args: [--ts, 1,1]", "args: YAML reads 1,1 as two words"),
        ("args: {jinja}", "args.jinja: has no value; write true for a bare flag"),
        ("args: {jinja: , c: 1}", "args.jinja: has no value; write true for a bare flag"),
        ("args: {revision: 1.10}", "args.revision: YAML reads 1.10 as 1.1"),
        ("args: {seed: 010}", "args.seed: YAML reads 010 as 8"),
        ("args: [--at, 2026-01-02 03:04:05]", "args: YAML reads 2026-01-02 03:04:05 as 2026-01-02T03:04:05"),
        ("args: {x: !!binary aGk=}", "args.x: is a !!set or !!binary"),
        ("env: {RELEASE: 0.10}", "env.RELEASE: YAML reads 0.10 as 0.1"),
        ("start_timeout: 1:30", "start_timeout: YAML reads 1:30 as 90"),
        ("unit: {Service: {UMask: 0027}}", "unit.Service.UMask: YAML reads 0027 as 23"),
        ("port: 8001", "port: is also on line 6, which YAML would drop; keep one"),
        ("unit: {Unit: {A: b}, Unit: {C: d}}", "unit.Unit: is also on line 7, which YAML would drop; merge the two"),
        ("api_key: # to do", "api_key: has no value"),
        ("api_key: 01234", "api_key: YAML reads this secret as another number"),
    ],
)
def test_what_yaml_has_eaten_is_one_error(line, expected):
    chat_with(line)
    (error,) = errors()
    assert error.startswith(f"host_vars/a.yml:7: chat.{expected}")


def test_an_empty_key_does_not_quietly_drop_what_is_inherited():
    chat_with("args: {c: 1}", after="  copy:\n    state: disabled\n    extends: chat\n    args:\n    #  c: 2\n")
    (error,) = errors()
    assert error.startswith("host_vars/a.yml:11: copy.args: has no value; remove the line to inherit it")


def test_a_number_that_a_template_takes_from_elsewhere_is_checked_too():
    write("group_vars/gpu_hosts.yml", "other:\n  mode: 0644\n  release: 1.10\n")
    chat_with("args: {tag: 'v{{ other.release }}'}")
    (error,) = errors()
    assert error.startswith("group_vars/gpu_hosts.yml:3: chat.args.tag: YAML reads 1.10 as 1.1")


def test_what_ini_has_eaten_is_an_error():
    service = "{'chat': {'state': 'retired', 'args': {'temp': 0.60, 'tag': 1.10}}}  # is dropped"
    write("more", f"[gpu_hosts:vars]\nhostctl_hf_home=/mnt/hf  # big disk\nhostctl_services={service}\n")
    assert [error.split(";")[0] for error in errors()] == [
        "more:2: hostctl_hf_home: Ansible reads the comment as part of the value",
        "more:3: hostctl_services: Ansible reads 1.10 as 1.1",
    ]


def test_what_is_meant_as_yaml_reads_it_passes():
    chat_with(
        "args: {<<: {c: 1}, c: 2, temp: 0.60, eps: 1.0e-06, ts: '1,1', split: [1,1], fa: on, day: 2026-01-02, x: null}",
        after="  copy: {state: disabled, extends: chat, args: [-c,2]}\nnot_ours: {mode: 0644, a,b}\n",
    )
    fleet = read()
    flags = {"c": 2, "temp": 0.6, "eps": 1e-6, "ts": "1,1", "split": [1, 1], "fa": True, "day": "2026-01-02"}
    assert (fleet.service("chat").args, fleet.service("copy").args) == (flags, ("-c", "2"))
