"""The runtimes' messages, in Python's `logging`."""

import logging

import tenon

STRAY = {"placement": {"nodes": {"100%s": "reference"}}}
WARNING = 'the placement pattern "100%s" matches no node'


def test_a_warning_has_reached_the_logger_when_the_call_returns(negate, caplog, capfd):
    tenon.load(negate, config=STRAY)
    assert caplog.record_tuples == [("tenon", logging.WARNING, WARNING)]
    assert capfd.readouterr().err == ""


def test_the_logger_or_the_config_can_ask_for_more_or_for_less(negate, caplog):
    def levels(**config):
        caplog.clear()
        tenon.load(negate, config=STRAY | config)
        return {record.levelname for record in caplog.records}

    assert levels(log_level="debug") == {"DEBUG", "WARNING"}
    assert levels(log_level="error") == set()
    with caplog.at_level(logging.DEBUG, "tenon"):
        assert levels() == {"DEBUG", "WARNING"}
        assert levels(log_level="off") == set()
    with caplog.at_level(logging.ERROR, "tenon"):
        assert levels() == set()


def test_without_a_handler_and_during_exit_messages_go_to_standard_error(python, negate):
    printed = python(f"""
        import os, tenon
        os.dup2(1, 2)
        tenon.load("m.onnx", config={STRAY})
        import logging
        logging.basicConfig()
        tenon.load("m.onnx", config={STRAY})
        tenon.ops.Gather(tenon.zeros([1 << 20]), tenon.tensor([1 << 21]))
    """)
    first, second, last = printed.splitlines()
    assert (first, second) == (f"tenon: warning: {WARNING}", f"WARNING:tenon:{WARNING}")
    assert last.startswith("tenon: warning: a call failed, and nothing read it")


def test_a_handler_may_call_tenon_or_fail_while_threads_log_until_exit(python, negate):
    printed = python(f"""
        import logging, sys, threading, time, tenon
        runtime, seen = tenon.Runtime(config={STRAY}), threading.Semaphore(0)
        class Handler(logging.Handler):
            def handle(self, record):
                assert (tenon.ones([1], runtime=runtime) + 1).numpy() == 2
                seen.release()
                time.sleep(0.001)
                raise ValueError
        sys.unraisablehook = lambda event: None
        logging.getLogger("tenon").addHandler(Handler())
        def load():
            while True:
                tenon.load("m.onnx", runtime=runtime)
        for _ in range(2):
            threading.Thread(target=load, daemon=True).start()
        print(all(seen.acquire(timeout=120) for _ in range(10)))
    """)
    assert printed == "True\n"
