"""What the launch tests share."""

import struct


class Array:
    """The least that has the CUDA array interface."""

    def __init__(self, typestr="<f4", address=4096, read_only=False, **more):
        self.__cuda_array_interface__ = {
            "shape": (2, 4),
            "typestr": typestr,
            "data": (address, read_only),
            "version": 3,
            **more,
        }


def sent(driver, format):
    return struct.unpack("<" + format, b"".join(driver.launches[-1].args))
