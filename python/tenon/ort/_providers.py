"""Execution providers and their devices. Whichever an app names, its session runs on Tenon's backends."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from .. import prefix
from .._errors import UnsupportedError
from .._settings import PathLike, plugin_folders
from . import _errors
from ._enums import OrtHardwareDeviceType

TENON = "TenonExecutionProvider"
CPU = "CPUExecutionProvider"
LIBRARY = "libtenon-onnxruntime.so"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
#: Each provider's options, in the order of preference.
ProviderOptions: TypeAlias = dict[str, dict[str, str]]


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str
    ep_vendor: str = "Tenon"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)


def provider_library() -> str:
    """The path of Tenon's execution provider, for the real `onnxruntime.register_execution_provider_library`.

    The provider cannot see Python's entry points, so this adds the folders of announced plugins to TENON_PLUGIN_PATH.
    """
    library = (prefix() / "lib" / LIBRARY).resolve()
    if not library.is_file():
        raise UnsupportedError("this build of Tenon has no execution provider, which needs ONNX Runtime's headers")
    if folders := plugin_folders():
        os.environ["TENON_PLUGIN_PATH"] = ":".join(dict.fromkeys(folders))
    return str(library)


def get_available_providers() -> list[str]:
    return [TENON, CPU]


def get_all_providers() -> list[str]:
    return get_available_providers()


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice(CPU), OrtEpDevice(TENON)]


def get_device() -> str:
    """Where inputs and outputs are, whichever backends compute."""
    return "CPU"


def register_execution_provider_library(registration_name: str, library_path: PathLike) -> None:
    """Only Tenon's own provider is accepted, which is always there."""
    if Path(library_path).name != LIBRARY:
        raise _errors.NotImplemented.saying(f"Tenon cannot host the execution provider {os.fspath(library_path)}")


def unregister_execution_provider_library(registration_name: str) -> None:
    pass


def as_text(options: Mapping[Any, Any]) -> dict[str, str]:
    return {str(key): str(value) for key, value in options.items()}


def _pairs(providers: Providers, options: Sequence[Mapping[Any, Any]] | None) -> list[Any]:
    if not isinstance(providers, Sequence) or isinstance(providers, str):
        raise ValueError(f"providers must be a list, got {providers!r}")
    if options is None:
        return [(provider, {}) if isinstance(provider, str) else provider for provider in providers]
    if not isinstance(options, Sequence) or len(options) != len(providers):
        raise ValueError("provider_options must be a list with a dict for each of the providers")
    return list(zip(providers, options, strict=True))


def chosen_providers(providers: Providers, options: Sequence[Mapping[Any, Any]] | None) -> ProviderOptions:
    """As in ONNX Runtime, one that is not available is left out with a warning."""
    chosen: ProviderOptions = {}
    for pair in _pairs(providers, options):
        match pair:
            case (str(name), Mapping() as own_options) if name in get_available_providers():
                chosen.setdefault(name, as_text(own_options))
            case (str(name), Mapping()):
                warnings.warn(
                    f"Specified provider '{name}' is not in available provider names. "
                    "The session runs on the backends of Tenon's config.",
                    stacklevel=4,
                )
            case _:
                raise ValueError(f"a provider must be a name, with a dict of options or without, got {pair!r}")
    return chosen
