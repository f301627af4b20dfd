from hostctl.agent.redact import mask_unit, mask_values


def test_a_key_and_its_last_letters_are_masked():
    assert mask_values("key sk-12345678, api_keys: ****5678", ["sk-12345678"]) == "key ********, api_keys: ********"


def test_a_hand_written_unit_keeps_only_the_variables_that_can_be_no_key():
    kept = 'HOME=/var/lib/chat "CARDS=0,1,2,3,4" BACKEND=FLASH_ATTN LEVEL=debug'
    unit = f'[Service]\nEnvironment={kept} DOOR=Zq8-Hunter2 \\\n  "HOOK=Zq8-other"\n'
    unit += "ExecStart=/bin/ui --auth me:Zq8 --size=12345678x\n"

    masked = mask_unit(unit)

    assert "Zq8" not in masked
    assert kept in masked
    assert "--size=12345678x" in masked
