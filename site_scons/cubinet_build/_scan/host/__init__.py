"""What a scan learns of host code. `../launchers.py` puts it together."""
