"""The decorators that define how numba compiles and caches dolab's kernels.

Kernels are serial and release the GIL, so Python threads run them in parallel and they survive a
fork. They never allocate: callers pass named tuples of contiguous arrays, which avoids reference
counting each array on every call. Those tuples arrive by reference, so a kernel reads their fields
by name and cannot unpack them.
"""

import contextlib
import functools
import hashlib
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from numba.core import caching, registry
from numba.core.types.containers import BaseNamedTuple, BaseTuple

from dolab.core.compiler import JIT_OPTIONS, KernelCompiler, register_subroutine
from dolab.core.progress import print_status
from dolab.core.tuple_references import TupleReference, convert_to_reference

_IMPORT_PATTERN = re.compile(r"^from (dolab[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# Workspace type -> names of the modules that define an `implements` overload for it.
_overload_modules: defaultdict[type, set[str]] = defaultdict(set)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache its machine code on disk."""
    dispatcher = _KernelDispatcher(function, {}, dict(JIT_OPTIONS), KernelCompiler)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # no cache directory is writable
        dispatcher._cache = _DisabledCache()
    return cast(Function, dispatcher)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a function into the kernels that call it. Called from Python, it runs uncompiled."""
    register_subroutine(function, function, inline=True)
    return function


def large_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `subroutine` without inlining: calls are slightly slower, compilation much faster."""
    register_subroutine(function, function, inline=False)
    return function


def implements[Function: Callable[..., Any]](
    generic: Callable[..., Any], workspace_type: type
) -> Callable[[Function], Function]:
    """Register the decorated function as the overload of `generic` for `workspace_type`."""

    def register(function: Function) -> Function:
        register_subroutine(generic, function, inline=True, workspace_type=workspace_type)
        _overload_modules[workspace_type].add(function.__module__)
        return function

    return register


class _KernelDispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    """Passes named tuples by reference."""

    def typeof_pyval(self, value: Any) -> Any:
        numba_type = convert_to_reference(super().typeof_pyval(value))
        self._types_active_call.add(numba_type)  # numba holds types by weak reference
        return numba_type


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, keyed on the callees' sources too, and tolerant of I/O failures."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise any type
            compiled = None
            self._delete_index()
        if compiled is None:
            _print_compilation_notice()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError, EOFError, pickle.UnpicklingError:
            self._delete_index()  # it may now point to the data file of another signature

    def _delete_index(self) -> None:
        with contextlib.suppress(OSError):
            Path(self._cache_file._index_path).unlink()

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Extend numba's key, which ignores callees in other files and the order of fields."""
        tuple_classes = list(_find_named_tuples(signature))
        modules = {self._py_func.__module__}.union(*(_overload_modules[c] for c in tuple_classes))
        fields = tuple(tuple_class._fields for tuple_class in tuple_classes)
        return super()._index_key(signature, codegen), _hash_kernel_sources(modules), fields


class _DisabledCache(caching.NullCache):  # type: ignore[misc]
    """Stores nothing, but still announces the compilation."""

    def load_overload(self, signature: Any, target_context: Any) -> None:
        _print_compilation_notice()


def _find_named_tuples(numba_types: Iterable[Any]) -> Iterator[Any]:
    for numba_type in numba_types:
        if isinstance(numba_type, TupleReference):
            yield from _find_named_tuples([numba_type.tuple_type])
        if isinstance(numba_type, BaseNamedTuple):
            yield numba_type.instance_class
        if isinstance(numba_type, BaseTuple):
            yield from _find_named_tuples(numba_type.types)


def _hash_kernel_sources(modules: Iterable[str]) -> str:
    """Hash the sources of `modules` and of the kernel modules that they import transitively."""
    pending, sources = list(modules), {}
    while pending:
        module = pending.pop()
        if module in _KERNEL_SOURCES and module not in sources:
            sources[module] = _KERNEL_SOURCES[module]
            for parent, names in _IMPORT_PATTERN.findall(sources[module]):
                pending += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()


def _read_kernel_sources() -> dict[str, str]:
    """Return the source of each module that mentions dolab.core.kernel, by module name."""
    package = Path(__file__).parents[1]
    return {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): source
        for path in package.rglob("*.py")
        if __name__ in (source := path.read_text(encoding="utf-8"))
    }


@functools.cache
def _print_compilation_notice() -> None:
    print_status("Compiling dolab's kernels. This takes some seconds, on the first run only.")


# Read at import, so that a later edit to a file cannot change the key of the code in memory.
_KERNEL_SOURCES = _read_kernel_sources()
