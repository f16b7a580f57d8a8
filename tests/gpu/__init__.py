"""The tests that need a GPU. `./dev gpu` sets them up, and runs them through `runner.py`.

They also run under plain pytest, one after another and with no time limits:

    pytest tests/gpu --gpu              on the first GPU
    pytest tests/gpu --gpu --rehearse   on the stand-in, which checks each launch, and computes results only from PTX

Nothing here loads a driver or a binding before a test starts.
"""
