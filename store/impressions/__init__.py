"""The impression log: what was shown, joined with the feedback that comes within `join_window`.

A service records and labels through `store.impression_log`. The learner reads through `ctr.sources.feedback`.
`backends/impressions.py` explains how the log is kept.
"""

from ..backends.impressions import Feedback, Impression, Outcome
from .log import ImpressionLog, LearningCounts, Progress, not_shown

__all__ = ["Feedback", "Impression", "ImpressionLog", "LearningCounts", "Outcome", "Progress", "not_shown"]
