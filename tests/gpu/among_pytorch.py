"""Checks of a call that lies between PyTorch's own kernels. Each takes a function that returns 2x + 1.

Every round has new values, since memory that PyTorch uses again could still hold the last round's right answer.
"""

import numpy as np

N = 100


def values(round):
    return np.arange(N, dtype=np.float32) + 1000 * round


def between_operators(call):
    return lambda x: call(x * 3) * 5


def check(result, round, note):
    np.testing.assert_array_equal(result.cpu().numpy(), 5 * (6 * values(round) + 1), f"{note}, round {round}")


def check_on_streams(torch, gpu, call):
    """The stream is held up before x is ready, so work that goes to another stream finds the wrong values.

    The first round on a stream loads code and allocates, which can wait for the GPU, and so would hide a fault.
    """
    side = torch.cuda.Stream()
    default = torch.cuda.default_stream()
    for round, stream in enumerate([side, side, side, default, default]):
        x = torch.from_numpy(values(round)).cuda()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            if gpu.pause:
                torch.cuda._sleep(gpu.pause)
            check(between_operators(call)(x), round, stream)


def check_captured(torch, call, warm_up=True):
    """A graph records only the work that goes to the stream that PyTorch made current."""
    function = between_operators(call)
    x = torch.from_numpy(values(0)).cuda()
    if warm_up:
        check(function(x), 0, "before the capture")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function(x)
    for round in 1, 2:
        x.copy_(torch.from_numpy(values(round)))
        graph.replay()
        check(result, round, "replayed")


def check_compiled(torch, compile_whole, call, mode):
    """With "reduce-overhead", the second call records a graph, and later ones replay it."""
    function = compile_whole(between_operators(call), mode)
    for round in range(4):
        check(function(torch.from_numpy(values(round)).cuda()), round, mode)


def check_in_backward(torch, call):
    """Autograd has a thread of its own, which must use the stream of the forward pass."""

    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return between_operators(call)(gradient)

    for round, stream in enumerate([torch.cuda.default_stream(), torch.cuda.Stream()]):
        with torch.cuda.stream(stream):
            x = torch.zeros(N, device="cuda", requires_grad=True)
            Reversed.apply(x).backward(torch.from_numpy(values(round)).cuda())
            check(x.grad, round, stream)
