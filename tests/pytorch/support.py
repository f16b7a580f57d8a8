"""What the PyTorch tests share."""

import torch


def ramp(n=4, dtype=torch.float32):
    return torch.arange(n, dtype=dtype).cuda()


def ones(n=4, dtype=torch.float32):
    return torch.ones(n, dtype=dtype).cuda()
