"""Traffic and a learner for tests. As a program it runs both until all is learned, and can be killed at any time."""

import sys
import threading

from fidstore.ctr import Trainer
from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.ctr.sources.waiting import OutageWaiter
from fidstore.featurizer import Featurizer
from fidstore.store import open_store

from ....store.impressions.shown import advance, page, show


class Learner:
    """A new learner on a store, as after a restart."""

    def __init__(self, store, size=8, waiter=None):
        self.notices = []
        self.trainer = Trainer(store, model="lr")
        reports = Reports(lambda predictions: None, None, self.notices.append)
        self.source = FeedbackSource(store, Featurizer(store.spec), reports, threading.Event(), waiter)
        self.source.resume(StoredProgress.read(store))
        self.batches = self.source.batches(lambda: size)

    def commit(self, marked):
        return self.trainer.learn(marked.batch, mark=marked.mark)

    def learn(self, marked):
        self.source.learned(self.commit(marked))

    def learn_backlog(self):
        while marked := next(self.batches):
            self.learn(marked)


def visit(store, number):
    """Each visit has a user of its own, who clicks one of three items. Half of the clicks come early, and all twice."""
    click = (f"visit {number}", number % 3)
    if number % 2:
        store.impression_log.feedback(*click)
    show(store, click[0], number * 5, user=str(number), probabilities=[0.5, 0.25, 0.25])
    store.impression_log.feedback(*click)
    store.impression_log.feedback(*click)


def send(store, visits, call=lambda send_one: send_one()):
    for number in visits:
        call(lambda number=number: visit(store, number))
    call(lambda: advance(store, visits[-1] * 5 + 61))


def shows_and_clicks(store, user="ann", items="abc"):
    """Return the store's counts of a user, and of each item."""
    counts = store.lookup(page(store, user=user, items=items), counts=True)[1][:, :, 0].round(2).tolist()
    return counts[0], counts[len(items) :]


def assert_learned_once(store, visits):
    assert [shows_and_clicks(store, str(number))[0] for number in range(visits)] == [[3, 1]] * visits
    assert shows_and_clicks(store)[1] == [[visits, visits / 3]] * 3
    counts = store.impression_log.counts()
    assert (counts.learned, counts.positives, counts.backlog, counts.skipped) == (3 * visits, visits, 0, 0)


def main(url, name, visits):
    store = open_store(url, name=name)
    waiter = OutageWaiter(threading.Event(), print)
    threading.Thread(target=send, args=(store, range(int(visits)), waiter.call), daemon=True).start()
    learner = Learner(store, waiter=waiter)
    learner.trainer._call_store = waiter.call
    while waiter.call(store.impression_log.counts).learned < 3 * int(visits):
        if marked := next(learner.batches):
            learner.learn(marked)


if __name__ == "__main__":
    main(*sys.argv[1:])
