"""Made-up logs with the columns and habits of public ones."""

import numpy as np

from fidstore.featurizer import Spec
from fidstore.featurizer.inference.infer import infer_spec
from fidstore.featurizer.inference.roles import Roles


def as_sample(columns):
    """Give the cells as a text file has them."""
    return {name: [None if cell in ("", None) else str(cell) for cell in cells] for name, cells in columns.items()}


def infer(columns, label="click", **options):
    return Spec.loads(infer_spec(as_sample(columns), Roles(label, **options), "test"))


def draw(random, log_odds):
    return (random.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))).astype(int)


def short_videos(random, rows=8000):
    duration = random.integers(5, 120, rows) * 1000
    played = (random.lognormal(8.5, 1.4, rows)).astype(int)
    reaction = lambda rate: draw(random, np.log(rate) + 0.4 * (np.log(played + 1) - 8.5))  # noqa: E731
    entered = reaction(0.02)
    return {
        "user_id": random.integers(300, size=rows),
        "video_id": random.integers(2000, size=rows),
        "is_click": (played >= np.minimum(duration, 7000)).astype(int),
        "is_like": reaction(0.02),
        "is_follow": reaction(0.001),
        "is_hate": np.zeros(rows, int),
        "long_view": (played >= np.minimum(duration, 18_000)).astype(int),
        "play_time_ms": played,
        "duration_ms": duration,
        "profile_stay_time": entered * random.integers(9000, size=rows),
        "is_profile_enter": entered,
        "is_rand": random.integers(2, size=rows),
        "tab": random.integers(5, size=rows),
    }


def app_installs(random, rows=50_000):
    """Most installs come from a few seldom shown apps, and the commonest app has none."""
    app = np.minimum(random.zipf(1.4, rows), 300) - 1
    rates = np.where(np.isin(np.arange(300), [19, 35, 45, 72]), 0.25, 0.0002)
    rates[0] = 0
    installed = (random.random(rows) < rates[app]).astype(int)
    return {"app": app, "channel": app * 3 + random.integers(3, size=rows), "is_attributed": installed}


def census(random, rows=8000):
    gain = np.where(random.random(rows) < 0.08, random.integers(100, 15_000, rows), 0)
    married = random.integers(2, size=rows)
    years = random.integers(1, 17, rows)
    rich = draw(random, -6.5 + 2.5 * married + 0.35 * years + 9 * (gain > 7000))
    return {
        "married": np.where(married, "Married", "Never-married"),
        "education-num": years,
        "workclass": random.choice(["Private", "?", "State-gov"], rows),
        "capital-gain": gain,
        "income": np.where(rich, ">50K", "<=50K"),
    }


def bank_calls(random, rows=8000):
    duration = random.lognormal(5.2, 0.9, rows).astype(int)
    success = random.random(rows) < 0.03
    subscribed = draw(random, -3 + 2 * (np.log(duration + 1) - 5.2) + 3.5 * success)
    return {
        "duration": duration,
        "poutcome": np.where(success, "success", "unknown"),
        "pdays": np.where(success, random.integers(300, size=rows), -1),
        "default": np.where(random.random(rows) < 0.002, "yes", "no"),
        "y": np.where(subscribed, "yes", "no"),
    }


def passengers(random, rows=891):
    female = random.random(rows) < 0.35
    travel_class = random.choice([1, 2, 3], rows, p=[0.25, 0.2, 0.55])
    survived = draw(random, 1 + 2.7 * female - 1.1 * travel_class)
    return {
        "PassengerId": np.arange(rows),
        "Survived": survived,
        "Pclass": travel_class,
        "Sex": np.where(female, "female", "male"),
        "Fare": (random.lognormal(5 - travel_class, 0.5)).round(2),
        "Cabin": [f"C{random.integers(99)}" if each == 1 else "" for each in travel_class],
    }
