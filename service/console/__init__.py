"""The page at /. It answers three questions: is the model learning and healthy, what does it cost, and what to pick.

`facts.py` reads the store and the metrics. `model.py`, `loop.py`, `cost.py` and `../advice.py` turn those facts into
sections of a page, which is rendered as a report is.
`pages/console.js` asks for it every two seconds, and patches what changed.
"""

from .routes import add_console

__all__ = ["add_console"]
