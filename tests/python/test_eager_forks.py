"""A child that is forked while other threads make eager calls never finds a lock taken."""

SCRIPT = """
    import faulthandler, os, threading, tenon
    tenon.configure(backends=["foo", "reference"], threads=2, config={"log_level": "off"})
    on_device = tenon.ones(4, device="foo")
    newest, is_done = [tenon.ones(4)], threading.Event()

    def defer():
        with tenon.deferred():
            x = tenon.zeros(4)
            for _ in range(10):
                x += 0.125
            newest[0] = x = x - 0.25
        x.wait()

    def train():
        w = tenon.ones(1 << 15).requires_grad_(accumulate=True)
        with tenon.record():
            (w * w).sum().backward()

    def repeat(work):
        while not is_done.is_set():
            work()

    (on_device + 1).wait()
    threads = [threading.Thread(target=repeat, args=[work]) for work in (defer, train, lambda: on_device + 1)]
    for thread in threads:
        thread.start()
    statuses = set()
    for _ in range(40):
        if (child := os.fork()) == 0:
            faulthandler.dump_traceback_later(60, exit=True)
            is_right = newest[0].tolist() == [1] * 4
            train()
            try:
                (on_device + 1).wait()
            except tenon.Error as fault:
                os._exit(0 if is_right and "fork" in str(fault) else 2)
            os._exit(3)
        statuses.add(os.waitpid(child, 0)[1])
    is_done.set()
    print(statuses)
"""


def test_a_child_computes_deferred_arrays_and_is_refused_the_device(python):
    assert python(SCRIPT) == "{0}\n"
