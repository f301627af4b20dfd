from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.inventory.model.values import seconds, size_mib

AMOUNTS = st.decimals(0, 10**6, places=2)
SPELLINGS = st.tuples(st.sampled_from(["", " ", "  ", "\xa0"]), st.sampled_from([str, str.lower, str.upper]))
BYTES = {"MiB": 1024**2, "GiB": 1024**3, "TiB": 1024**4, "kB": 1000, "MB": 1000**2, "GB": 1000**3, "TB": 1000**4}
BYTES |= {"M": 1024**2, "G": 1024**3}
SECONDS = {"": 1, "s": 1, "seconds": 1, "m": 60, "min": 60, "minutes": 60, "h": 3600, "hour": 3600}


@given(AMOUNTS, st.sampled_from(list(BYTES)), SPELLINGS)
def test_a_size_is_the_nearest_mib(amount, unit, spelling):
    space, case = spelling
    assert abs(size_mib(f"{amount}{space}{case(unit)}") - Fraction(amount) * BYTES[unit] / 1024**2) <= 0.501


@given(AMOUNTS, st.sampled_from(list(SECONDS)), SPELLINGS)
def test_a_duration_is_its_seconds(amount, unit, spelling):
    space, case = spelling
    assert seconds(f"{amount}{space}{case(unit)}") == pytest.approx(float(amount) * SECONDS[unit])


@pytest.mark.parametrize(
    "typed", [32, "32", "32 g b", "37,5 GB", "1,024 MiB", "-1 GiB", "GiB", "9" * 400 + " GiB", True]
)
def test_a_size_that_could_mean_two_things_is_refused(typed):
    with pytest.raises(ValueError, match=r"like 32 GiB|quotes"):
        size_mib(typed)


@pytest.mark.parametrize("typed", [-1, "1:30", "1h30m", "1,5 min", "10 ms", "", "9" * 400, float("inf"), True])
def test_a_duration_that_could_mean_two_things_is_refused(typed):
    with pytest.raises(ValueError, match=r"like 90s|quotes"):
        seconds(typed)


@given(st.text("0123456789.,-+e GiBmins\n") | st.floats() | st.integers())
def test_anything_is_a_finite_amount_or_is_refused(value):
    for parse in (size_mib, seconds):
        with suppress(ValueError):
            assert 0 <= parse(value) < float("inf")
