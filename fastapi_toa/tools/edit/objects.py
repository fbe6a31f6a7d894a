"""Lines up a stored object with the body's schema: which variant of a union it is, and which key is which field."""

from typing import Any

from ...routes.matching import FieldMatcher
from ...schema.shape import Model, Shape
from .stored import ABSENT, Stored, json_equal, number_as_float

ANY_SHAPE = Shape([{}], {})


def choose_model(matcher: FieldMatcher, given: dict[str, Any], stored: Stored, shape: Shape) -> Model:
    """The `Model` for an object. A map is a `Model` with no declared fields, whose keys are all extra.

    If the shape allows both, the object is a map unless a declared model has every key.
    """
    if len(shape.models) == 1 and not shape.map_values:
        return shape.models[0]
    if shape.models:
        model = max(shape.models, key=lambda variant: _fit(matcher, variant, given, stored))
        if not shape.map_values or model.fields.keys() >= {*given, *stored.members}:
            return model
    return Model({}, frozenset(), shape.map_values or ANY_SHAPE)


def member_shape(model: Model, name: str) -> Shape:
    return model.fields.get(name) or model.extras or ANY_SHAPE


def stored_members(matcher: FieldMatcher, model: Model, stored: Stored) -> dict[str, Stored]:
    """The stored value of each declared field, which may be UNKNOWN, and then the extra keys if the model takes any."""
    keys = matcher.match_stored(model.fields, stored.members)
    members = {name: stored.child(keys.get(name)) for name in model.fields}
    if model.extras:
        declared = {*keys.values(), *model.fields}
        members |= {key: stored.child(key) for key in stored.members if key not in declared}
    return members


def _fit(matcher: FieldMatcher, model: Model, given: dict[str, Any], stored: Stored) -> tuple[int, ...]:
    """How well a variant fits: by the given discriminator, else by the stored one, else by the closest fields."""
    fields = model.fields
    new = {name: given[key] for name, key in matcher.match(fields, given).items()}
    old = {name: stored.value[key] for name, key in matcher.match(fields, stored.members).items()}
    merged = old | new
    constants = [name for name in new if len(fields[name].values or ()) == 1]

    given_enums_fit = all(_enum_allows(value, fields[name]) for name, value in new.items())
    discriminator_matches = sum(_enum_allows(new[name], fields[name]) for name in constants)
    all_enums_fit = all(_enum_allows(value, fields[name]) for name, value in merged.items())
    changed_fields = sum(not json_equal(value, old.get(name, ABSENT)) for name, value in new.items())
    has_required = model.required <= merged.keys()
    fitting_types = sum(_has_allowed_type(value, fields[name]) for name, value in merged.items())
    return (
        given_enums_fit,
        discriminator_matches,
        all_enums_fit,
        changed_fields,
        has_required,
        fitting_types,
        -len(fields),
    )


def _enum_allows(value: Any, shape: Shape) -> bool:
    """Whether the value is one of the shape's enum values or its constant. True if the shape has neither."""
    return shape.values is None or value in shape.values


def _has_allowed_type(value: Any, shape: Shape) -> bool:
    if type(value) in (dict, list):
        return ("object" if type(value) is dict else "array") in shape.types
    return shape.accepts(number_as_float(value))
