import math
from pathlib import Path

import pytest

from fidstore.featurizer import Spec, SpecError
from fidstore.store import open_store

SLOT = "\n[slots.a]\nid = 1\n"


def test_slots_take_the_defaults_that_they_do_not_override():
    spec = Spec.loads(f'dim = 8\nttl = "1d"\n{SLOT}[slots.b]\nid = 2\ndim = 32\nttl = "never"\n[slots.c]\nshare = "b"')
    assert [(each.name, each.id, each.dim) for each in spec.features] == [("a", 1, 8), ("b", 2, 32), ("c", 2, 32)]
    assert [spec.setting(slot, "ttl") for slot in "abc"] == [86_400, math.inf, math.inf]
    assert spec.width == 32
    assert Spec.from_dict(spec.to_dict()) == spec


def test_retired_slot_gives_no_fids_and_keeps_its_id():
    assert [each.name for each in Spec.loads(f"{SLOT}[slots.b]\nid = 2\nretired = true").features] == ["a"]
    with pytest.raises(SpecError, match="both have id 1"):
        Spec.loads(f"{SLOT}[slots.b]\nid = 1\nretired = true")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"dimm = 4{SLOT}", 'unknown key "dimm". Did you mean "dim"'),
        (f'{SLOT}tll = "1d"', 'slots.a: unknown key "tll". Did you mean "ttl"'),
        (f'{SLOT}ttl = "30 days"', "slots.a.ttl.*not a duration"),
        (f"{SLOT}ttl = 30", "not a duration"),
        (f'{SLOT}ttl = "0s"', "not between"),
        (f'{SLOT}budget = "1,000MB"', "not a size"),
        (f"{SLOT}dim = 0", "slots.a.dim"),
        (f"{SLOT}dim = true", "slots.a.dim"),
        (f'{SLOT}type = "float"', "'number'"),
        (f'{SLOT}encoder = "log"', 'type = "number"'),
        (f'{SLOT}type = "number"\nencoder = "quantil"', 'Did you mean "quantile"'),
        (f'{SLOT}type = "number"\nencoder = {{ kind = "uniform", edges = [2, 1] }}', "larger than"),
        ("[slots.a]\nid = 32768", "32767"),
        ("[slots.a]", 'needs an "id"'),
        (f'{SLOT}[slots.b]\nshare = "aa"', 'no slot "aa". Did you mean "a"'),
        (f'{SLOT}[slots.b]\nshare = "a"\ndim = 2', 'cannot have "dim"'),
        (f'{SLOT}[slots.b]\nid = 2\ncross = ["a", "b"]', "itself a cross"),
        (f'label = "a"{SLOT}', "label"),
        ("", "slots: this key is required"),
        ("slots = 3", "slots"),
        ("[slots.a", "not valid TOML"),
    ],
)
def test_malformed_spec_says_what_is_wrong(text, message):
    Path("bad.toml").write_text(text)
    with pytest.raises(SpecError, match=f"bad.toml: .*{message}"):
        Spec.load("bad.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'[optimizer]\nkind = "adamw"{SLOT}', 'Did you mean "adam"'),
        (f'[optimizer]\nkind = "sgd"\nbeta1 = 0.9{SLOT}', 'optimizer: unknown key "beta1"'),
        (f"[optimizer]\nlr = -1{SLOT}", "optimizer.lr"),
        (f"[optimizer]\nlr = nan{SLOT}", "optimizer.lr"),
        (f'{SLOT}mode = "QR"', 'slots.a.mode.*Did you mean "qr"'),
        (f'{SLOT}mode = {{ kind = "qr", jion = "sum" }}', 'Did you mean "join"'),
        (f'{SLOT}mode = "qr"\nbudget = 100', "needs at least 336"),
        (f'{SLOT}budget = "1MB"', "row per FID"),
        (f'budget = "1MB"{SLOT}', "no slot uses it"),
        (f'{SLOT}mode = "qr"\nmin_count = 2', "min_count"),
    ],
)
def test_store_refuses_bad_options_and_creates_nothing(text, message):
    with pytest.raises(SpecError, match=message):
        open_store("data", Spec.loads(text))
    assert not Path("data").exists()
