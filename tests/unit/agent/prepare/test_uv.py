from hostctl.agent.prepare import uv


def test_uv_is_looked_for_where_the_runtimes_packages_are():
    given = ["--torch-backend=auto", "--index-url", "https://x", "--index-strategy", "y", "-f", "/w", "--no-index"]
    assert uv.index_options(given) == ["--extra-index-url=https://x", "--find-links=/w", "--no-index"]
