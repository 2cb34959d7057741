"""Processing many recordings in parallel, with one thread for each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

MAX_THREADS = 8


def map_in_threads[T, R](function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
    """Yield the results in order, with a bounded number pending.

    BLAS and PyTorch get one thread per call meanwhile: more would only spin.
    """
    thread_count, torch_thread_count = min(cpu_count(), MAX_THREADS), torch.get_num_threads()
    pending: deque[Future[R]] = deque()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(thread_count) as pool:
            for value in inputs:
                pending.append(pool.submit(function, value))
                if len(pending) > 2 * thread_count:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
    finally:
        torch.set_num_threads(torch_thread_count)
