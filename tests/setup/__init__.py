"""Extensions that a `setup.py` describes. The tests that run them on PyTorch are in `extensions`."""
