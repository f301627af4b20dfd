from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.service import ServiceSecrets
from hostctl.agent.services.logs import mask_log
from tests.unit.agent.fake_host import own


def test_keys_that_were_rotated_or_retired_are_still_masked_and_no_longer_stored(fake_host):
    for kind, key in ((StepKind.START, "Wq7-first"), (StepKind.RESTART, "Wq7-second")):
        folder = f"a.{len(key)}"
        step = fake_host.make_step(kind, own("a", secrets=folder), new_secrets=folder)
        fake_host.apply(step, secrets={"a": ServiceSecrets({"OTHER": "pw"}, key)})
    fake_host.apply((StepKind.RETIRE, own("a", "retired")))

    masked = mask_log(fake_host.paths, "saw Wq7-firsT, xWq7-firsty and pw in pwd\nnow Wq7-second")

    assert masked == "saw Wq7-firsT, x********y and ******** in pwd\nnow ********"
    assert fake_host.paths.former_secrets.stat().st_mode & 0o077 == 0
    assert not any(b"Wq7" in file.read_bytes() for file in fake_host.paths.state.rglob("*") if file.is_file())
