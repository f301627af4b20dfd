"""The memory rules, scored against what real engines logged.

The cache rules follow the engines' sources, so the logs are independent evidence for them. The compute rule has
constants that were fitted to these same logs: its score only guards against a regression, and says nothing of how it
does on other models. `make bench ONLY=fit` scores it against a real server that it was not fitted to.
"""

import pytest

from tests.unit.fit.logs import CACHE_LIMIT_PERCENT, COMPUTE_LIMIT_MIB, LOGS, TOTAL_LIMIT_PERCENT, errors_of

WITH_COMPUTE = [log for log in LOGS if "compute_mib" in log["logged"]]
WITH_TOTAL = [log for log in LOGS if "fit_projection_mib" in log["logged"] and log["logged"]["gpus"] == 1]


def for_each(logs):
    return pytest.mark.parametrize("log", logs, ids=[log["id"] for log in logs])


def test_as_many_logs_are_scored_as_the_manual_says():
    assert (len(LOGS), len(WITH_COMPUTE), len(WITH_TOTAL)) == (40, 22, 15)


@for_each(LOGS)
def test_the_cache_is_predicted(log, tmp_path):
    assert abs(errors_of(log, tmp_path).cache_percent) <= CACHE_LIMIT_PERCENT[log["engine"]]


@for_each(WITH_COMPUTE)
def test_the_compute_rule_still_fits_the_logs_that_it_was_fitted_to(log, tmp_path):
    assert abs(errors_of(log, tmp_path).compute_mib) <= COMPUTE_LIMIT_MIB


@for_each(WITH_TOTAL)
def test_weights_cache_and_fitted_compute_add_up_to_the_engines_own_projection(log, tmp_path):
    assert abs(errors_of(log, tmp_path).total_percent) <= TOTAL_LIMIT_PERCENT
