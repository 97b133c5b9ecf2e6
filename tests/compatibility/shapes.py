"""Comparing JSON with a released shape, to which keys may have been added."""

NUMBER = (int, float)


def assert_fits(found, shape, place="the JSON"):
    """A shape is a value, a type, a tuple of types, or a list or dict of shapes."""
    if isinstance(shape, dict):
        assert isinstance(found, dict), f"{place} is {found!r}"
        for key, part in shape.items():
            assert key in found, f"{place} lacks {key!r}"
            assert_fits(found[key], part, f"{place}[{key!r}]")
    elif isinstance(shape, list):
        assert isinstance(found, list) and len(found) == len(shape), f"{place} is {found!r}"
        for index, part in enumerate(shape):
            assert_fits(found[index], part, f"{place}[{index}]")
    elif isinstance(shape, (type, tuple)):
        types = shape if isinstance(shape, tuple) else (shape,)
        assert type(found) in types, f"{place} is {found!r}, not {shape}"
    else:
        assert (type(found), found) == (type(shape), shape), f"{place} is {found!r}, not {shape!r}"
