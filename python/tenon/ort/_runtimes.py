"""Chooses the Runtime of a session. Tenon's config and environment come before what the app asks for."""

from __future__ import annotations

import os
import tomllib
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._runtime import Runtime, default_settings
from .._settings import Layer, Settings
from . import _errors
from ._options import SessionOptions

#: By ONNX Runtime's severity.
_LOG_LEVELS = ("debug", "info", "warning", "error", "off")
_PROVIDER_OPTIONS = ("config", "backends", "plugins", "plugin_path", "threads")


@dataclass
class _Defaults:
    severity: int = 2
    seed: int = 0
    threads: int = 0


_defaults = _Defaults()
#: Sessions with equal settings share a Runtime, and with it a thread pool.
_started: weakref.WeakValueDictionary[object, Runtime] = weakref.WeakValueDictionary()


def set_default_logger_severity(severity: int) -> None:
    """From 0 for verbose to 4 for fatal, for the sessions that are made from now on."""
    if severity not in range(len(_LOG_LEVELS)):
        raise RuntimeError(f"a severity must be from 0 to 4, got {severity}")
    _defaults.severity = severity


def set_seed(seed: int) -> None:
    """Of the random operators in the sessions that are made from now on."""
    _defaults.seed = seed % 2**64


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    _defaults.threads = intra_op_num_threads


def _asked_for(options: SessionOptions) -> dict[str, object]:
    """As keys of a config, and only where they differ from its defaults."""
    threads = options.intra_op_num_threads if options.use_per_session_threads else _defaults.threads
    severity = options.log_severity_level if options.log_severity_level >= 0 else _defaults.severity
    level = _LOG_LEVELS[min(severity, len(_LOG_LEVELS) - 1)]
    keys = {
        "threads": max(threads, 0),
        "seed": _defaults.seed,
        "flush_denormals": options._entries.get("session.set_denormal_as_zero") == "1",
        "log_level": level if level != "warning" else "",
    }
    return {key: value for key, value in keys.items() if value}


def _table_of(layer: Layer) -> dict[str, Any]:
    layer.parse()  # For its errors, which name the file and the line.
    return {key.lower(): value for key, value in tomllib.loads(layer.text.decode("utf-8-sig")).items()}


def _config_for(base: Layer, options: SessionOptions, provider: Mapping[str, str]) -> Layer:
    if "config" in provider:
        base = Layer.of(provider["config"])
    elif not base.text and (file := os.environ.get("TENON_CONFIG")):
        base = Layer.of(file)
    table = _asked_for(options) | _table_of(base)
    if "plugin_path" in provider:
        known = table.get("plugin_path", [])
        folders = [str(Path(folder).absolute()) for folder in provider["plugin_path"].split(":") if folder]
        table["plugin_path"] = folders + (known if isinstance(known, list) else [known])
    merged = Layer.of(table)
    return replace(merged, folder=base.folder or merged.folder)


def _keywords_for(base: Layer, provider: Mapping[str, str], dims: Mapping[str, int]) -> dict[str, Any]:
    keywords = _table_of(base)
    for key in provider.keys() & {"backends", "plugins"}:
        keywords[key] = [name.strip() for name in provider[key].split(",") if name.strip()]
    if "threads" in provider:
        keywords["threads"] = provider["threads"]
    if dims:
        keywords["dims"] = keywords.get("dims", {}) | dict(dims)
    return keywords


def runtime_for(options: SessionOptions, provider: Mapping[str, str], dims: Mapping[str, int]) -> Runtime:
    """`provider` holds the options of TenonExecutionProvider."""
    for key in provider.keys() - _PROVIDER_OPTIONS:
        raise _errors.InvalidArgument.saying(
            f'unknown provider option "{key}"; there are {", ".join(_PROVIDER_OPTIONS)}'
        )
    base = default_settings()
    keywords = _keywords_for(base.keywords, provider, dims)
    settings = Settings(_config_for(base.config, options, provider), Layer.of(keywords), frozenset(keywords))
    identity = (settings, frozenset(item for item in os.environ.items() if item[0].startswith("TENON_")))
    return _started.get(identity) or _started.setdefault(identity, Runtime._with(settings))
