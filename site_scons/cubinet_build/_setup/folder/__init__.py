"""`cubinet wheel FOLDER`, which runs an unedited `setup.py` with no PyTorch. Start at `project`."""
