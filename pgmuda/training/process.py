"""Tuning that cannot be undone, which only a program that owns its process may ask for."""

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_owned = False


def own_process() -> None:
    """Say that no other program shares this process. The command line does; a library never may."""
    global _owned
    _owned = True


def keep_freed_memory() -> None:
    """glibc would hand every large activation back to the kernel, and fault it in again."""
    if not _owned:
        return
    # Imported here, since every command imports this file and few of them train.
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
