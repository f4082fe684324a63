"""The second pass of a scan unpacks and reads each payload, in several processes if need be."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import msgspec

from cudabloat.base.errors import ConfigError, CudaBloatError
from cudabloat.binary.bounds import Bytes, FormatError
from cudabloat.binary.containers.inventory import Payload
from cudabloat.binary.model import Kind, ParsedImage

Progress = Callable[[int, int], None]
"""A callback that takes the work done and the work in all."""
ReadResults = dict[str, ParsedImage | str]
"""For the key of each image, what was read, or the message of its `FormatError`."""
Lock = AbstractContextManager[object]
"""A lock that several processes share. Entering it waits for the others."""

READABLE_KINDS: tuple[Kind, ...] = ("sass", "ptx")

# A forked worker has numpy loaded already.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# With this many workers, most of the time goes into what only their parent can do.
_MOST_DEFAULT_JOBS = 16
# Work is measured in unpacked bytes, and any image costs as much as 64 KiB of them.
_WORK_PER_IMAGE = 64 * 1024
_WORK_PER_BATCH = 8 * 1024**2
_WORK_PER_PROCESS = 32 * 1024**2
# Each worker adds as much memory as the one before, and saves less time. So later ones need more.
_FIRST_PROCESSES, _WORK_PER_LATER_PROCESS = 8, 512 * 1024**2
_MALLOC_WARM_UP_SIZE = 31 * 1024**2


def read_payloads(
    payloads: Sequence[Payload], jobs: int | None, progress: Progress | None, lock: Lock
) -> ReadResults:
    """Read the images of `payloads`, in at most `jobs` processes.

    Unless the user has chosen their number, workers may take every core, and so run under `lock`.
    """
    batches = list(_batches(payloads))
    amounts, tasks = [work for work, _ in batches], [batch for _, batch in batches]
    total = sum(amounts)
    useful = min(total // _WORK_PER_PROCESS, _FIRST_PROCESSES + total // _WORK_PER_LATER_PROCESS)
    processes = min(jobs or default_jobs(), useful, len(batches))
    if processes < 2 or not _may_have_children():
        return _merge(map(_read_batch, tasks), amounts, progress)
    with (
        nullcontext() if jobs or os.environ.get("CUDABLOAT_JOBS") else lock,
        _read_in_processes(tasks, processes) as by_batch,
    ):
        return _merge(by_batch, amounts, progress)


def _merge(
    by_batch: Iterator[ReadResults], amounts: list[int], progress: Progress | None
) -> ReadResults:
    """Join the results of the batches as they arrive. `amounts` has the work of each."""
    results: ReadResults = {}
    done, total = 0, sum(amounts)
    for work, batch_results in zip(amounts, by_batch):
        for image in batch_results.values():
            if isinstance(image, ParsedImage):
                # Each architecture repeats the same long names.
                image.symbols = list(map(sys.intern, image.symbols))
        results |= batch_results
        done += work
        if progress:
            progress(done, total)
    return results


def default_jobs() -> int:
    if text := os.environ.get("CUDABLOAT_JOBS"):
        if not (text.isascii() and text.isdigit() and int(text) > 0):
            raise ConfigError(f"CUDABLOAT_JOBS is '{text}', which is not a number above 0")
        return int(text)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_JOBS)


def _batches(payloads: Sequence[Payload]) -> Iterator[tuple[int, list[Payload]]]:
    """Yield batches of payloads, each with its amount of work.

    The largest come first, so that no process is left with a long one at the end.
    """
    batch: list[Payload] = []
    work = 0
    for payload in sorted(payloads, key=lambda payload: -payload.entry.unpacked_size):
        batch.append(payload)
        work += payload.entry.unpacked_size + _WORK_PER_IMAGE
        if work >= _WORK_PER_BATCH:
            yield work, batch
            batch, work = [], 0
    if batch:
        yield work, batch


@cache
def _readers() -> dict[Kind, Callable[[Bytes], ParsedImage]]:
    """Import the readers on first use.

    They need numpy, for which a build step without a new image should not wait.
    """
    from cudabloat.binary.cubin.reader import read_cubin
    from cudabloat.binary.ptx.reader import read_ptx

    return {"sass": read_cubin, "ptx": read_ptx}


@cache
def _keep_freed_memory() -> None:
    """Free one large block, after which glibc reuses the memory of one image for the next."""
    bytes(_MALLOC_WARM_UP_SIZE)


def _read_batch(batch: list[Payload]) -> ReadResults:
    _keep_freed_memory()
    results: ReadResults = {}
    for path, payloads in groupby(batch, key=lambda payload: payload.path):
        # The file is read and not mapped, as a mapped file that shrinks would kill the process.
        with path.open("rb") as file:
            for payload in payloads:
                results |= _read_payload(file, payload)
    return results


def _read_payload(file: BinaryIO, payload: Payload) -> ReadResults:
    entry = payload.entry
    try:
        data = payload.unpack(file)
        return {
            key: _readers()[slot.kind](slot.cut_from(data))
            for key, slot in zip(payload.keys, entry.slots)
            if slot.kind in READABLE_KINDS
        }
    except FormatError as error:
        return dict.fromkeys(payload.keys, str(error))
    except MemoryError:
        return dict.fromkeys(payload.keys, f"no memory for its {entry.unpacked_size:,} bytes")


def _may_have_children() -> bool:
    """Tell whether this process may start others, which a `Pool`'s workers may not."""
    import multiprocessing

    return not multiprocessing.current_process().daemon


@contextmanager
def _read_in_processes(
    batches: list[list[Payload]], processes: int
) -> Iterator[Iterator[ReadResults]]:
    """Start workers, and yield the results of the batches in their order."""
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    _readers()  # The forked workers inherit these imports.
    context = multiprocessing.get_context(_START_METHOD)
    pool = ProcessPoolExecutor(processes, context, initializer=_start_worker)
    try:
        with _without_main_script():
            messages = pool.map(_read_in_worker, map(_encode, batches))
        yield map(msgspec.msgpack.Decoder(ReadResults).decode, messages)
    except BrokenProcessPool:
        raise CudaBloatError(
            "a worker process was killed; if memory ran out, lower --jobs or CUDABLOAT_JOBS"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _without_main_script() -> Iterator[None]:
    """Hide the caller's script from spawned workers.

    They would run it again, and it may lack the guard `if __name__ == "__main__"`.
    """
    main = sys.modules["__main__"]
    if _START_METHOD == "spawn":
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _encode(message: list[Payload] | ReadResults) -> bytes:
    """Encode what passes between the processes. pickle would keep the parent busy for longer."""
    return msgspec.msgpack.encode(message, enc_hook=os.fsencode)


def _read_in_worker(message: bytes) -> bytes:
    path_of = cache(lambda name: Path(os.fsdecode(name)))
    decoder = msgspec.msgpack.Decoder(list[Payload], dec_hook=lambda _, name: path_of(name))
    batch = decoder.decode(message)
    return _encode(_read_batch(batch))


def _start_worker() -> None:
    """Set up a worker, which leaves Ctrl-C to its parent and does not outlive it."""
    import multiprocessing
    import threading

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()
