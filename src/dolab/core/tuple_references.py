"""A numba type with which `dolab.core.kernel` passes named tuples by pointer.

Numba passes tuples by value, a machine word at a time. For a nested workspace that is hundreds of
arguments in every call, which LLVM takes long to optimise away. Kernels read fields by name only.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox


class TupleReference(types.Type):  # type: ignore[misc]
    """A pointer to a named tuple of the numba type `tuple_type`, valid during one kernel call."""

    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type, self.instance_class = tuple_type, tuple_type.instance_class
        super().__init__(f"&{tuple_type}")

    @property
    def key(self) -> Any:
        return self.tuple_type

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.instance_class.__name__, ()  # numba makes each function's symbol unique


def convert_to_reference(numba_type: Any) -> Any:
    """Return a `TupleReference` to a named tuple's type, and any other type as it is."""
    is_named_tuple = isinstance(numba_type, types.BaseNamedTuple)
    return TupleReference(numba_type) if is_named_tuple else numba_type


@register_model(TupleReference)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: TupleReference) -> None:
        pointee = manager.lookup(reference.tuple_type).get_value_type()
        super().__init__(manager, reference, pointee.as_pointer())


@templates.infer_getattr
class _FieldTemplate(templates.AttributeTemplate):  # type: ignore[misc]
    key = TupleReference

    def generic_resolve(self, reference: TupleReference, name: str) -> Any:
        return convert_to_reference(reference.tuple_type[reference.tuple_type.fields.index(name)])


def _emit_field_access(context: Any, builder: Any, reference: Any, pointer: Any, name: str) -> Any:
    index = reference.tuple_type.fields.index(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(reference.tuple_type[index], types.BaseNamedTuple):
        return field
    value = builder.load(field)
    # Tuples are immutable, so LLVM may move the load out of loops that write to arrays.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _emit_unboxing(reference: TupleReference, instance: Any, unboxer: Any) -> Any:
    """Copy a Python tuple to the stack. That cannot fail, since dispatch has checked its types."""

    def store_fields(tuple_type: Any, source: Any, destination: Any) -> None:
        for index, field_type in enumerate(tuple_type):
            item = unboxer.pyapi.tuple_getitem(source, index)
            field = cgutils.gep_inbounds(unboxer.builder, destination, 0, index)
            if isinstance(field_type, types.BaseNamedTuple):
                store_fields(field_type, item, field)
            elif isinstance(field_type, types.Array):
                address = unboxer.builder.bitcast(field, unboxer.pyapi.voidptr)
                unboxer.pyapi.numba_array_adaptor(item, address)
            else:
                unboxer.builder.store(unboxer.unbox(field_type, item).value, field)

    with unboxer.builder.goto_entry_block():
        pointer = unboxer.builder.alloca(unboxer.context.get_value_type(reference.tuple_type))
    store_fields(reference.tuple_type, instance, pointer)
    return NativeValue(pointer)


lower_getattr_generic(TupleReference)(_emit_field_access)
unbox(TupleReference)(_emit_unboxing)
