import threading

from fidstore.common.periodic import periodically


def test_call_repeats_in_its_own_thread_until_the_block_ends():
    threads = []
    called = threading.Semaphore(0)

    def call():
        threads.append(threading.current_thread())
        called.release()

    with periodically(0.001, call, name="ticker"):
        assert [called.acquire(timeout=30) for _ in range(3)] == [True] * 3
    assert {(thread.name, thread.is_alive()) for thread in threads} == {("ticker", False)}
