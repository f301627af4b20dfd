from dataclasses import replace

import pytest

from hostctl.inventory.model.values import Secret
from hostctl.inventory.reading.load import load_fleet
from tests.unit.inventory.folder import CHAT, LOCKED, chat_with, encrypted, errors, read, vaulted, write

INLINE, WHOLE = vaulted("vault_key", "hunter2\n"), encrypted("vault_key: hunter2\n")
VAULT = "group_vars/all/vault.yml"


@pytest.mark.parametrize("vault", [INLINE, WHOLE], ids=["inline", "whole"])
def test_a_secret_is_read_with_the_password_and_never_printed(vault):
    write(VAULT, vault)
    chat_with("api_key: '{{ vault_key }}'", "secret_env: {A: 'x{{ vault_key }}'}")
    fleet = read(replace(LOCKED, vault_password=Secret("open sesame")))
    assert fleet.service("chat").api_key.reveal() == "hunter2"
    assert fleet.service("chat").secret_env["A"].reveal() == "xhunter2"
    assert "hunter2" not in repr(fleet)


def test_only_a_change_needs_the_password_of_an_inline_value():
    write(VAULT, INLINE)
    chat_with("api_key: '{{ vault_key }}'")
    assert load_fleet(LOCKED).service("chat").api_key == Secret()
    (error,) = errors(LOCKED)
    assert error.startswith("host_vars/a.yml:7: chat.api_key: is encrypted with Ansible Vault; give the right password")


@pytest.mark.parametrize("password", [None, Secret("wrong")])
def test_an_encrypted_file_that_cannot_be_opened_is_named(password):
    write(VAULT, WHOLE)
    (error,) = errors(replace(LOCKED, vault_password=password), load_fleet)
    assert error.startswith(f"{VAULT}: is encrypted with Ansible Vault; give the right password")


@pytest.mark.parametrize(
    ("vault", "line"),
    [
        (INLINE, "args: {token: '{{ vault_key }}'}"),
        (INLINE, "env: {AUTH: 'Bearer {{ vault_key }}'}"),
        (INLINE, "env: {AUTH: '{{ vault_key | b64encode }}'}"),
        (INLINE, "env: '{{ shared }}'"),
        (WHOLE, "env: {AUTH: 'Bearer {{ vault_key }}'}"),
        (WHOLE, "args: \"{{ ['--licence', vault_key] }}\""),
        (encrypted("vault_env: {LICENCE: hunter2}\n"), "env: '{{ vault_env }}'"),
    ],
    ids=["alone", "joined", "filtered", "in a mapping", "whole", "whole in a list", "a whole mapping"],
)
def test_a_vault_value_goes_nowhere_that_is_written_in_the_clear(vault, line):
    write(VAULT, vault)
    chat_with(line, after="shared: {AUTH: 'Bearer {{ vault_key }}', OTHER: plain}\n")
    (error,) = errors()
    assert "comes from Vault, and would be written in the clear" in error


def test_a_file_that_is_encrypted_whole_is_checked_like_any_other():
    write("host_vars/a.yml", encrypted(CHAT.replace("8000", "'{{ port }}'") + "port: 8001\n"))
    assert read().service("chat").port == 8001
    write("host_vars/a.yml", encrypted(CHAT + "    api_key: '{{ key }}'\nkey: 01234\n"))
    assert errors() == ["host_vars/a.yml:8: chat.api_key: YAML reads this secret as another number; put it in quotes"]


@pytest.mark.parametrize(
    "line", ["api_key: 'hunter2{{'", "apikey: hunter2", "api_key: [[hunter2]]", "api_key: '{{ no }}'"]
)
def test_a_faulty_secret_is_an_error_that_does_not_quote_it(line):
    chat_with(line)
    (error,) = errors()
    assert error.startswith("host_vars/a.yml:7: chat.api")
    assert "hunter2" not in error


def test_a_key_that_turns_out_empty_does_not_leave_the_service_open():
    chat_with("api_key: '{{ vault_key }}'", after="vault_key:\n")
    assert "must be text, and not empty" in errors()[0]
    chat_with("api_key: ''")
    assert "must be text, and not empty" in errors(LOCKED, load_fleet)[0]


def test_a_templated_table_may_take_its_key_from_an_encrypted_file():
    write(VAULT, WHOLE)
    table = CHAT.replace("hostctl_services", "mine") + "    api_key: '{{ vault_key }}'\n"
    write("host_vars/a.yml", table + "hostctl_services: '{{ mine }}'\n")
    assert read().service("chat").api_key.reveal() == "hunter2"


@pytest.mark.parametrize(
    "lines",
    [
        ["env: {AWS_SECRET_ACCESS_KEY: hunter2}"],
        ["env: {UPSTREAM: sk-hunter2hunter2hunter2}"],
        ["env: {DATABASE: 'postgres://me:hunter2@db.example/x'}"],
        ["unit: {Service: {Environment: HF_TOKEN=hunter2}}"],
        ["managed: false", "args: {api-key: hunter2}"],
    ],
)
def test_a_secret_that_is_typed_under_a_public_key_is_refused(lines):
    chat_with(*lines)
    (error,) = errors()
    assert "a secret" in error
    assert "hunter2" not in error


def test_a_setting_with_a_name_like_a_secrets_is_taken():
    chat_with("env: {TLS_KEY: /etc/ssl/chat.key, USE_AUTH: 1}")
    assert read().service("chat").env == {"TLS_KEY": "/etc/ssl/chat.key", "USE_AUTH": "1"}
