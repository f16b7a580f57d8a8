"""A forked child can use host code, whatever its parent's other threads were doing."""


def test_a_child_loads_a_launcher_while_another_thread_of_its_parent_was_loading(built):
    code = """
        import os, signal, cubinet
        bundle = cubinet.open("out.cubinet")
        with bundle._group.modules._lock:
            if not os.fork():
                signal.alarm(120)  # in place of a hang
                print(bundle.launcher("run")(None, None), flush=True)
                os._exit(0)
        os.wait()
    """
    assert built.python(code).stdout == "7\n"
