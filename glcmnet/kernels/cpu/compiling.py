"""Two shortcuts through Numba's compiler, which shorten the first call on a new machine.

Numba optimises every helper and makes machine code of it, only to do both again in each caller. It also unrolls loops
that run six times. The methods replaced here are private: should Numba rename them, compiling is merely slower.
"""

import inspect
from collections.abc import Callable
from typing import Any, cast

import llvmlite.binding as llvm
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from glcmnet.kernels.cpu.lanes import intrinsic


class _HelperLibrary(JITCodeLibrary):
    """Keeps a function as it was written, for its callers to optimise."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):
    """Inlines every helper and simplifies the result once. Vectors are explicit, so loops need no more."""

    _optimize_functions = _HelperLibrary._optimize_functions

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.add_function_attribute("alwaysinline")
        inliner = llvm.create_new_module_pass_manager()
        inliner.add_always_inliner_pass()
        inliner.add_global_dead_code_eliminate_pass()
        inliner.run(self._final_module, self.codegen._pass_builder())
        for _ in range(2):  # the first round makes loop counts constant, and the second tidies what it unrolled
            JITCodeLibrary._optimize_functions(self, self._final_module)


class KernelCompiler(compiler.Compiler):
    """The ``pipeline_class`` of kernels that are written with vectors."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a helper that is compiled into each kernel that calls it. It must not allocate arrays."""

    def resolve(typing: Any, *kinds: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
        flags.error_model, flags.nrt = "numpy", False
        target = cpu_target.target_context
        library = _HelperLibrary(target.codegen(), function.__name__)
        result = compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([library])
            return context.call_internal(builder, result.fndesc, signature, values)

        return result.signature, emit

    own = inspect.signature(function)
    context = inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    resolve.__dict__["__signature__"] = own.replace(parameters=[context, *own.parameters.values()])
    resolve.__name__, resolve.__doc__ = function.__name__, function.__doc__
    return cast(Function, intrinsic(resolve))
