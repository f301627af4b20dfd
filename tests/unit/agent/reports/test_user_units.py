from hostctl.agent.reports.discover_units import _user_unit_files


def test_a_link_is_followed_only_within_its_users_home(tmp_path):
    home = tmp_path / "home"
    folder = home / ".config/systemd/user"
    folder.mkdir(parents=True)
    for name, target in (("own", home / "dotfile"), ("foreign", tmp_path / "elsewhere")):
        target.touch()
        (folder / f"{name}.service").symlink_to(target)

    assert [file.name for file in _user_unit_files(home)] == ["own.service"]
