"""Allocator tuning."""


def raise_mmap_threshold() -> None:
    """Free one large block, which raises glibc's mmap threshold so that it reuses smaller blocks.

    Otherwise page faults on freshly mapped memory take a third of the time of an analysis.
    """
    bytes(32_000_000)
