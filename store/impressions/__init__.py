"""The impression log: what was shown, joined with the feedback that comes within `join_window`.

A service records and labels through `store.impressions`. The learner reads through `ctr.sources.feedback`.
`backends/impressions.py` explains how the log is kept.
"""

from .log import ImpressionLog, LearningCounts, Progress

__all__ = ["ImpressionLog", "LearningCounts", "Progress"]
