"""Write recipes.md from the recipes' classes: python docs/make_recipes.py

A key's meaning is its field's comment, which stands at the end of its line or on the lines just above it.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import inspect as kinds

from emg2speech.preprocessing import Preprocessing
from emg2speech_export.models.resnet import ResNetConfig
from emg2speech_export.models.tds import TdsConfig
from emg2speech_training import recipes
from emg2speech_training.recipes.schedule import Schedule

PAGE = Path(__file__).with_name("recipes.md")
_INTRODUCTION = """\
# Recipe keys

A recipe is a TOML file of training settings, for `emg2speech-train fit --recipe FILE`. It names a built-in recipe as
its `base`, and gives only the keys that differ. An unknown key is an error.

```toml
base = "small"
epochs = 60

[model]
dropout = 0.1
```

A default below applies when neither your file nor [its base](../training/emg2speech_training/recipes) sets the key.
Under `[model]`, naming a `family` drops the base's sizes and starts from that family's own.

This page is made from the code, by `python docs/make_recipes.py`.
"""
_TITLES = {
    "Recipe": "Mel models",
    "WordRecipe": "Word models",
    "CtcRecipe": "Unit and text models",
    "DecoderRecipe": "The unit decoder",
    "VoiceRecipe": "A voice for word models",
}
_CTC_MODELS = (TdsConfig, ResNetConfig)  # That recipe's `model` may be either.
_UNBOUNDED = 1_000_000  # A bound from here on only keeps out absurd values.
_PLAIN = {kinds.BoolType: "true or false", kinds.StrType: "text", kinds.IntType: "integer", kinds.FloatType: "number"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def page() -> str:
    parts = [_INTRODUCTION, "## Every recipe\n", *_tables(Schedule, "")]
    built_in = {path.stem: recipes.load_recipe(path.stem) for path in Path(recipes.__file__).parent.glob("*.toml")}
    for recipe in get_args(recipes.AnyRecipe):
        bases = ", ".join(f"`{name}`" for name in sorted(built_in) if type(built_in[name]) is recipe)
        parts += [f"## {_TITLES[recipe.__name__]}\n", f"Bases: {bases}.\n", *_tables(recipe, "")]
    return "\n".join(parts)


def _tables(settings: type, prefix: str) -> Iterator[str]:
    """The keys that the class itself declares, and then those of each table inside it."""
    fields = {field.name: field for field in kinds.type_info(settings).fields}
    rows = []
    inner: list[tuple[str, type]] = []
    for name, comment in _comments(settings).items():
        if name not in fields:  # It is a constant of the class.
            continue
        field = fields[name]
        meaning = comment or _comments(Schedule).get(name, "")
        tables = _tables_in(field.type)
        kind = _kind(field.type)
        if Preprocessing in tables:
            kind = "[table](bundle-format.md#preprocessing)"
        else:
            inner += [(prefix + field.name, table) for table in tables]
        default = "" if tables else _default(field)
        rows.append("| " + " | ".join([f"`{field.name}`", kind, default, meaning.replace("|", r"\|")]) + " |")
    yield "\n".join(["| Key | Value | Default | Meaning |", "| --- | --- | --- | --- |", *rows, ""])
    for name, table in inner:
        family = f', with `family = "{table.family}"`' if table in _CTC_MODELS else ""
        yield f"Under `[{name}]`{family}:\n"
        yield from _tables(table, f"{name}.")


def _comments(settings: type) -> dict[str, str]:
    lines = inspect.getsource(settings).splitlines()
    comments = {}
    for node in ast.parse("\n".join(lines)).body[0].body:
        if isinstance(node, ast.AnnAssign):
            first = node.lineno - 1
            while lines[first - 1].lstrip().startswith("#"):
                first -= 1
            found = [line.partition("# ")[2] for line in lines[first : node.end_lineno]]
            comments[node.target.id] = " ".join(filter(None, found))
    return comments


def _tables_in(kind: kinds.Type) -> tuple[type, ...]:
    if isinstance(kind, kinds.UnionType):
        return tuple(table for each in kind.types for table in _tables_in(each))
    if isinstance(kind, kinds.AnyType):
        return _CTC_MODELS
    return (kind.cls,) if isinstance(kind, kinds.StructType | kinds.DataclassType) else ()


def _kind(kind: kinds.Type) -> str:
    if _tables_in(kind):
        return "table"
    if isinstance(kind, kinds.UnionType):
        return " or ".join(_kind(each) for each in kind.types if not isinstance(each, kinds.NoneType))
    if isinstance(kind, kinds.LiteralType):
        return ", ".join(map(_as_toml, kind.values))
    if isinstance(kind, kinds.TupleType):
        return f"list of {len(kind.item_types)}, each {_kind(kind.item_types[0])}"
    if isinstance(kind, kinds.CollectionType):
        return f"list, each {_kind(kind.item_type)}"
    bounds = {sign: getattr(kind, name, None) for name, sign in _BOUNDS.items()}
    stated = [f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None and bound < _UNBOUNDED]
    return f"{_PLAIN[type(kind)]} {', '.join(stated)}".rstrip()


def _default(field: kinds.Field) -> str:
    if field.default is msgspec.NODEFAULT:
        return "The base's"
    return "Not set" if field.default is None else _as_toml(field.default)


def _as_toml(value: Any) -> str:
    return f"`{json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
