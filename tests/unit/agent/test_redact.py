from hostctl.agent.redact import mask_values


def test_a_key_and_its_last_letters_are_masked():
    assert mask_values("key sk-12345678, api_keys: ****5678", ["sk-12345678"]) == "key ********, api_keys: ********"
