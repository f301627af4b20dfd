"""A source with several API keys keeps them all."""

import pytest

from hostctl.onboard import import_
from tests.unit.onboard.reading import read

LLAMA = "/opt/llama-server -m /srv/m.gguf"


@pytest.mark.parametrize(
    "command",
    [
        f"{LLAMA} --api-key first-key --api-key second-key",
        f"{LLAMA} --api-key first-key,second-key",
        f"LLAMA_API_KEY=first-key,second-key {LLAMA}",
        "/opt/venv/bin/vllm serve org/m --api-key first-key second-key",
    ],
)
def test_each_goes_into_vault_and_none_is_printed(command):
    entries = import_.build_entries(read(command), None, None)

    ((_, draft),) = entries.drafts
    assert [reference.value for reference in draft.service["api_key"]] == ["first-key", "second-key"]
    assert entries.faults == []
    assert "not carried over" not in " ".join(draft.guesses)
    text = import_.as_yaml(entries, None)
    assert "{{ vault_m_api_key2 }}" in text
    assert "-key" not in text
