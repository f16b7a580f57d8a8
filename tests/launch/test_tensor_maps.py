"""`cubinet.tensor_map` gives the driver what it asks for, and names the rule that an array or a box breaks."""

import pytest

import cubinet
import standin

from .support import Array


def matrix(typestr="<f2", shape=(100, 256), **more):
    return Array(typestr, **{"shape": shape, **more})


def encoded(*arguments, **options):
    return standin.tensor_map(bytes(cubinet.tensor_map(*arguments, **options)))


def test_axes_are_given_in_the_arrays_order_and_reach_the_driver_reversed(driver):
    decoded = encoded(matrix(shape=(3, 100, 256)), box=(1, 32, 64), swizzle=128, steps=(1, 2, 1), l2_promotion=256)
    assert decoded == standin.TensorMap(6, 4096, (256, 100, 3), (512, 51200), (64, 32, 1), (1, 2, 1), 0, 3, 3, 0)


def test_views_lone_axes_and_types_that_the_hardware_lacks(driver):
    assert encoded(matrix(shape=(4, 8, 16), strides=(32, 1024, 2)), (1, 1, 8)).strides == (1024, 32)
    assert encoded(matrix("|i1", (1, 17)), (1, 16)).strides == (32,)
    assert [encoded(matrix(typestr, (64,)), 16).data_type for typestr in ("|i1", "<i2", "<i4", "<c8")] == [0, 1, 3, 4]
    decoded = encoded(matrix("<f4"), (8, 8), tf32=True, nan_fill=True)
    assert (decoded.data_type, decoded.oob_fill) == (11, 1)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (matrix(address=4104), {}, "address must be a multiple of 16"),
        (matrix(shape=(4, 20)), {}, "stride of axis 0 is 40 bytes, but must be a positive multiple of 16"),
        (matrix(strides=(-512, 2)), {}, "stride of axis 0 is -512 bytes"),
        (matrix(strides=(2, 200)), {}, "last axis must be contiguous"),
        (matrix(shape=(0, 8)), {}, r"each axis must have 1 to 2\*\*32 elements"),
        (matrix(shape=(8,) * 6), {}, "1 to 5 axes, not 6"),
        (matrix("<c16"), {}, "elements must have 1, 2, 4 or 8 bytes"),
        (matrix(), {"box": (8,)}, "box needs a number for each of the array's 2 axes"),
        (matrix(), {"box": (257, 8)}, "each number in box must be 1 to 256"),
        (matrix(), {"box": (8, 8.0)}, "box must be integers"),
        (matrix(), {"box": (8, 4)}, "spans 8 bytes, but must span a multiple of 16"),
        (matrix(), {"box": (8, 128), "swizzle": 128}, "spans 256 bytes, but must fit in the swizzle of 128"),
        (matrix(), {"swizzle": 3}, "swizzle must be None or one of 32, 64, 128 bytes, not 3"),
        (matrix(), {"l2_promotion": [1]}, "l2_promotion must be None or one of"),
        (matrix(), {"steps": (9, 1)}, "each number in steps must be 1 to 8"),
        (matrix(), {"steps": (1, 2)}, "the last of steps must be 1"),
        (matrix("<i4"), {"nan_fill": True}, "nan_fill needs"),
        (matrix(), {"tf32": True}, "tf32 needs float32 elements"),
        (4096, {}, "expected a device array, got int"),
        ([1.0], {}, "in host memory"),
    ],
)
def test_a_broken_rule_is_named(driver, array, options, message):
    with pytest.raises(cubinet.ArgumentError, match=f"tensor_map: .*{message}"):
        cubinet.tensor_map(array, **{"box": (8, 8), **options})


def test_an_older_gpu_has_none(driver):
    driver.configure(gpus=["8.6"])
    with pytest.raises(cubinet.DriverError, match=r"9\.0 or newer, and this is 8\.6"):
        cubinet.tensor_map(matrix(), (8, 8))


@pytest.mark.parametrize(("gpu", "is_blackwell"), [("9.0", False), ("10.0", True), ("12.1", True)])
def test_a_small_arrays_map_has_bit_85_cleared_on_blackwell(driver, gpu, is_blackwell):
    driver.configure(gpus=[gpu])

    def bit_85(shape, strides):
        array = matrix(shape=shape, strides=strides, address=1 << 21)  # the stand-in puts the address at bit 64
        return int.from_bytes(bytes(cubinet.tensor_map(array, (1, 8))), "little") >> 85 & 1

    assert bit_85((4, 8), (512, 2)) == bit_85((256, 248), (512, 2)) == (not is_blackwell)
    assert bit_85((256, 256), (512, 2)) == bit_85((2, 8), (128 * 1024, 2)) == 1
