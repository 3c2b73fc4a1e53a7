"""Attention for work whose length changes from call to call, as in chats and in generation."""

import torch


def expect_many_lengths() -> None:
    """On an H100 PyTorch prefers cuDNN's attention, which makes a slow plan for each new shape.

    A model from Automodel switches it on again in each forward pass, unless given `sdpa_method`.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)
