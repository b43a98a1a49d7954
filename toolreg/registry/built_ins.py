"""The built-ins, as import paths, so that naming one costs no import."""

_PLACES = {
    "calculator": "calculator:Calculator",
}

BUILT_INS = {name: f"toolreg.tools.{place}" for name, place in _PLACES.items()}
