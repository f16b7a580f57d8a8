"""Lets `Environment(tools=["cubinet"])` find cubinet's tool. It is installed as `SCons/Tool/cubinet.py`."""

from cubinet_build import exists, generate

__all__ = ["exists", "generate"]
