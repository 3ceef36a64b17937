"""The impression log: what was shown, joined with the feedback that comes within `join_window`.

A service records and labels through `store.impression_log`. The learner reads through `ctr.sources.feedback`.
`backends/impressions.py` explains how the log is kept.
"""

from ..backends.impressions import Feedback, Impression, Outcome
from .log import ImpressionLog, not_shown
from .progress import LearningCounts, Progress, TaskCounts, TaskScores

__all__ = [
    "Feedback",
    "Impression",
    "ImpressionLog",
    "LearningCounts",
    "Outcome",
    "Progress",
    "TaskCounts",
    "TaskScores",
    "not_shown",
]
