"""Finds a kernel's machine code, compiling it with Numba only if no earlier process has.

Numba's own cache needs Numba, which takes longer to start than most fits take to run. Kernels take plain pointers and
numbers, so their object code stands alone and loads with llvmlite in a tenth of that time. Calls release the GIL.

If a kernel cannot be compiled or loaded, the operation that wanted it runs again in NumPy, as do all later ones.
"""

from __future__ import annotations

import ctypes
import hashlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

ENTRY = "eigenlens_kernel"
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_loading = threading.Lock()
_failures: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


class Unavailable(Exception):
    pass


def is_usable() -> bool:
    return not _failures


def or_numpy(operation: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For an operation that asks `is_usable` before it calls kernels, and can be run twice."""

    @wraps(operation)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return operation(*arguments, **keywords)
        except Unavailable:
            return operation(*arguments, **keywords)

    return run


def _give_up(error: Exception) -> Unavailable:
    _failures.append(repr(error))
    logging.getLogger("eigenlens").info("Compiled kernels are unavailable, so NumPy is used: %r", error)
    return Unavailable()


def kernel(name: str, *constants: int) -> Callable[..., None]:
    """The kernel `module.function`, specialised for `constants`. It takes arrays, as pointers, and integers."""

    def call(*arguments: Any) -> None:
        kinds = tuple(a.dtype.str if isinstance(a, np.ndarray) else "" for a in arguments)
        try:
            with _loading:
                function, _engine = _load(name, constants, kinds)
        except Exception as error:  # Numba and LLVM raise many kinds
            raise _give_up(error) from error
        function(*(a.ctypes.data if kind else a for a, kind in zip(arguments, kinds, strict=True)))

    return call


@cache
def processor_features() -> frozenset[str]:
    """The instruction sets of this processor, by LLVM's names."""
    try:
        import llvmlite.binding as llvm

        return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
    except Exception as error:
        _give_up(error)
        return frozenset()


@cache
def vector_bytes() -> int:
    """The width of this processor's SIMD registers. Kernels are correct at any width, and fastest at this one."""
    features = processor_features()
    return 64 if "avx512bw" in features else 32 if "avx" in features else 16


@cache
def _load(name: str, constants: tuple[int, ...], kinds: tuple[str, ...]) -> tuple[Any, Any]:
    """A C function pointer, and the engine that owns the memory it points into."""
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_object_code(name, constants, kinds)))
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *(ctypes.c_void_p if kind else ctypes.c_int64 for kind in kinds))
    if not (address := engine.get_function_address(ENTRY)):
        raise RuntimeError(f"the code of {name} has no entry")
    return prototype(address), engine


def _target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3, jit=True
    )


def _object_code(name: str, constants: tuple[int, ...], kinds: tuple[str, ...]) -> bytes:
    identity = hashlib.sha256(repr((name, constants, kinds, vector_bytes(), _toolchain())).encode())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("EIGENLENS_CACHE_DIR") or Path(home, "eigenlens"))
    path = folder / f"{name}-{identity.hexdigest()[:24]}.bin"

    def seal(code: bytes) -> bytes:
        """Shows a damaged file, and one that holds another kernel."""
        return hashlib.sha256(identity.digest() + code).digest()

    with suppress(OSError), path.open("rb") as file:
        if _is_private(folder.stat()) and _is_private(os.fstat(file.fileno())):
            stored = file.read()
            if seal(stored[32:]) == stored[:32]:
                return stored[32:]
    code = _compile(name, constants, kinds)
    with suppress(OSError):  # with no private folder, each process compiles for itself
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                draft.write(seal(code) + code)
            os.replace(draft.name, path)
    return code


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user, or root, can write there."""
    return not hasattr(os, "getuid") or (status.st_uid in (0, os.getuid()) and not status.st_mode & 0o022)


@cache
def _toolchain() -> tuple[object, ...]:
    """All else that the machine code depends on."""
    from importlib.metadata import version

    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    versions = version("numba"), version("llvmlite")
    return hashlib.sha256(sources).hexdigest(), versions, sys.platform, sorted(processor_features())


def _compile(name: str, constants: tuple[int, ...], kinds: tuple[str, ...]) -> bytes:
    from importlib import import_module

    import llvmlite.binding as llvm
    import numba

    module_name, function_name = name.split(".")
    function = getattr(import_module(f"{__package__}.{module_name}"), function_name)(*constants)
    types = (numba.types.CPointer(numba.from_dtype(np.dtype(kind))) if kind else numba.int64 for kind in kinds)
    compiled = numba.cfunc(numba.void(*types), error_model="numpy", fastmath={"contract"})(function)

    # With everything but the entry private, LLVM sees that nothing raises and drops the calls into Numba's runtime.
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = ENTRY
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    machine = _target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    outside = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if outside:
        raise RuntimeError(f"the kernel {name} does not stand alone: it calls {outside}")
    return bytes(machine.emit_object(module))
