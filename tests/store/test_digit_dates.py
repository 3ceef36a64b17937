"""Event time from dates such as 20240101."""

import numpy as np
import pytest

from fidstore.featurizer import Featurizer, InputError, Spec


def learn(store, spec, user, day):
    batch = Featurizer(spec, slots=["user"])([{"user": user, "day": day}])
    store.update(batch, np.ones((1, 4)))
    return int(batch.fids[0])


def test_rows_age_by_real_days(memory_store):
    store = memory_store(time="day", ttl="7d")
    first = learn(store, store.spec, "ann", "20240131")
    learn(store, store.spec, "bo", "20240201")
    assert store.explain(first).age_seconds == 86_400
    learn(store, store.spec, "bo", "20240210")
    assert store.explain(first).state != "trained"


@pytest.mark.parametrize("day", [20240101, 202401011230])
def test_store_that_read_dates_as_unix_times_loses_no_row(memory_store, day):
    store = memory_store(time="day", ttl="7d")
    as_before = Spec.from_dict(store.spec.to_dict() | {"time_format": "unix"})
    first = learn(store, as_before, "ann", day)
    with pytest.raises(InputError, match='time_format = "unix"'):
        learn(store, store.spec, "bo", day + 1)
    store.apply(as_before)
    learn(store, store.spec, "bo", day + 1)
    assert store.explain(first).state == "trained"
