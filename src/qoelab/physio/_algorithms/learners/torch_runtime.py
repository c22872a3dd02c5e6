"""The global state of PyTorch, and what is particular to a GPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

#: PyTorch's random generator, thread count and precision are global to the process.
_TORCH_STATE_LOCK = threading.Lock()

#: The fraction of a GPU's memory that one stack may take. The rest is for fragmentation and for other programs.
_GPU_MEMORY_FRACTION = 1 / 3


def is_cuda_available() -> bool:
    """Return whether PyTorch can use a GPU."""
    return bool(torch.cuda.is_available())


def get_gpu_memory_budget() -> int:
    """Return the bytes that one stack may take. Using the total, not the free memory, keeps runs reproducible."""
    return int(_GPU_MEMORY_FRACTION * torch.cuda.get_device_properties().total_memory)


@contextmanager
def isolate_torch_state() -> Iterator[None]:
    """Run the block on one thread in full single precision, and restore the caller's settings and generator."""
    matmul = torch.backends.cuda.matmul
    with _TORCH_STATE_LOCK, torch.random.fork_rng(devices=[]):
        thread_count = torch.get_num_threads()
        precision = matmul.fp32_precision
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # a strong penalty makes weights subnormal, which slows the arithmetic
        matmul.fp32_precision = "ieee"
        try:
            yield
        finally:
            matmul.fp32_precision = precision
            torch.set_flush_denormal(False)
            torch.set_num_threads(thread_count)
