"""Extensions of numba's compiler for `dolab.core.kernel`, which shorten compilation.

By default numba optimises every function and emits its machine code, and does both again in each
caller. Here a subroutine is only translated to LLVM IR, and is optimised as part of a kernel.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import codegen, compiler, cpu, registry
from numba.core.imputils import lower_builtin
from numba.core.typing import templates

JIT_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Runs LLVM's module passes once. Numba's other passes serve to prune reference counting."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "linkonce_odr":
                function.linkage = "internal"  # so that an inlined subroutine is discarded
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _SubroutineLibrary(_KernelLibrary):
    """Holds unoptimised LLVM IR, for linking only."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """The compiler of kernels and, under the flag `no_compile`, of subroutines."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        library_class = _SubroutineLibrary if state.flags.no_compile else _KernelLibrary
        state.library = library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)


def register_subroutine(
    function: Callable[..., Any],
    implementation: Callable[..., Any],
    inline: bool,
    workspace_type: type | None = None,
) -> None:
    """Make kernels call `implementation` for `function`, with positional arguments.

    With a `workspace_type`, that applies only if the first argument is of that class.
    """
    compile_for_types = functools.cache(functools.partial(_compile, implementation, inline))

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def get_impl_key(self, _: Any) -> Any:
            return implementation

        def generic(self, argument_types: Any, _: Any) -> Any:
            if workspace_type and argument_types[0].instance_class is not workspace_type:
                return None
            return compile_for_types(tuple(map(types.unliteral, argument_types))).signature

    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled = compile_for_types(signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, arguments)

    templates.infer_global(function, types.Function(Template))
    lower_builtin(implementation, types.VarArg(types.Any))(emit_call)


def _compile(function: Callable[..., Any], inline: bool, argument_types: Any) -> Any:
    options = {**JIT_OPTIONS, "forceinline": inline, "no_cpython_wrapper": True}
    flags = cpu.CPUTargetOptions.parse_as_flags(compiler.Flags(), options)
    flags.no_compile = True
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    return compiler.compile_extra(
        *contexts, function, argument_types, None, flags, {}, pipeline_class=KernelCompiler
    )
