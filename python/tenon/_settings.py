"""A runtime's settings in a form that can be compared and pickled, and the plugins that installed packages announce."""

from __future__ import annotations

import importlib.util
import json
import numbers
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypedDict

from . import _native
from ._errors import Error, InvalidError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PathLike: TypeAlias = str | os.PathLike[str]
ENTRY_POINTS = "tenon.plugins"


class Options(TypedDict, total=False):
    """The environment overrides `config`, and the others override both. None is the same as leaving one out."""

    #: A TOML file, or its contents as a dict.
    config: PathLike | Mapping[str, object] | None
    #: Exactly these, in order.
    backends: PathLike | Sequence[PathLike] | None
    #: Those of the backends that each run in a process of their own.
    isolate: PathLike | Sequence[PathLike] | None
    #: Operator plugins to load as well, by name or by path.
    plugins: PathLike | Sequence[PathLike] | None
    threads: int | None
    seed: int | None
    #: Sets the `precision` of each backend that has that setting.
    precision: str | None
    #: Pins input dimensions to a size, or bounds them with "LOW..HIGH".
    dims: Mapping[str, int | str] | None


def path_text(path: PathLike) -> str:
    text = os.fspath(path)
    if not isinstance(text, str):
        raise TypeError(f"a path must be a string or a Path, got {type(text).__name__}")
    if "\0" in text:
        raise InvalidError(f"the path {text!r} has a zero byte")
    return text


def _toml(value: object, key: str) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, numbers.Integral):
        # The config reads a number from a string too, and there says what range it takes.
        return str(int(value)) if abs(int(value)) < 2**63 else f'"{value}"'
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, Mapping):
        return "{" + ", ".join(_toml_lines(value, f"{key}.")) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_toml(item, key) for item in value) + "]"
    raise TypeError(f"{key}: a setting cannot be {type(value).__name__}")


def _toml_lines(table: Mapping[str, object], prefix: str = "") -> list[str]:
    return [f"{_toml(str(key), prefix)} = {_toml(value, f'{prefix}{key}')}" for key, value in table.items()]


@dataclass(frozen=True)
class Layer:
    """The text of a config file."""

    text: bytes = b""
    #: What its paths are relative to.
    folder: str = ""
    #: Empty if it was written from a dict.
    file: str = ""

    @staticmethod
    def of(source: PathLike | Mapping[str, object]) -> Layer:
        if isinstance(source, Mapping):
            return Layer(os.fsencode("\n".join(_toml_lines(source))), str(Path.cwd())) if source else Layer()
        file = path_text(source)
        return Layer(_native.read_file(file), str(Path(file).absolute().parent), file)

    def parse(self) -> _native.Config:
        try:
            return _native.Config.parse(self.text, self.folder)
        except Error as fault:
            text = f"{_native.printable(self.file)}: {fault}" if self.file else re.sub(r"^line \d+: ", "", str(fault))
            raise type(fault)(text) from None


@dataclass(frozen=True)
class Settings:
    config: Layer
    keywords: Layer
    keyword_names: frozenset[str]

    @staticmethod
    def of(options: Options) -> Settings:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unknown setting {name!r}; there are {', '.join(Options.__annotations__)}")
        keywords = {name: value for name, value in options.items() if name != "config" and value is not None}
        names = frozenset(keywords)
        if "precision" in keywords:
            if not isinstance(precision := keywords.pop("precision"), str):
                raise TypeError(f"precision must be a string, got {type(precision).__name__}")
            keywords["backend"] = {"*": {"precision": precision}}
        config = options.get("config")
        return Settings(Layer.of({} if config is None else config), Layer.of(keywords), names)

    def resolve(self) -> _native.Config:
        """With this process's environment and installed plugins."""
        config = self.config.parse()
        config.apply_environment()
        config.override(self.keywords.parse(), list(self.keyword_names))
        config.add_folders(plugin_folders())
        return config


def _announced_folder(entry: EntryPoint) -> Path:
    if entry.attr:
        found = entry.load()
        path = Path(found() if callable(found) else found)
        return path if path.is_dir() else path.parent
    specification = importlib.util.find_spec(entry.module)
    if specification is None or not specification.submodule_search_locations:
        raise ImportError(f"there is no package {entry.module}")
    return Path(next(iter(specification.submodule_search_locations)))


def plugin_folders() -> list[str]:
    """The folders of the entry points, after those of TENON_PLUGIN_PATH. Empty if no package announces a plugin."""
    # This module takes longer to import than the rest of the package.
    from importlib.metadata import entry_points

    folders = [folder for folder in os.environ.get("TENON_PLUGIN_PATH", "").split(":") if folder]
    announced = []
    for entry in entry_points(group=ENTRY_POINTS):
        # One broken package must not keep the others from running.
        try:
            folder = _announced_folder(entry).absolute()
            (folder / f"libtenon_{entry.name}.so").stat()
            announced.append(str(folder))
        except Exception as fault:
            warnings.warn(f'the plugin "{entry.name}" of {entry.value} cannot be found: {fault}', stacklevel=2)
    return folders + announced if announced else []
