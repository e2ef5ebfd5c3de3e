"""What a panel can show: images drawn from each rig's products."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stokesd.daemon.viewer.image import Layer, Values

EN_FACE = "en_face"
STOKES_PRODUCTS = ("stokes", "estimated_stokes")


def _channel(index: int) -> Callable[[Values], Values]:
    return lambda data: data.reshape(-1, *data.shape[-2:])[index]


def _lit(s0: Values, values: Values) -> Values:
    """Without light there is no polarization."""
    return np.where(s0 > 0, values, np.float32(np.nan))


def _normalised(component: int, *state: int) -> Callable[[Values], Values]:
    return lambda s: _lit(s[0, *state], s[component, *state] / s[0, *state])


def _element_db(row: int, column: int) -> Callable[[Values], Values]:
    return lambda jones: 20 * np.log10(np.abs(jones[..., row, column]))


def _degrees(radians: Values) -> Values:
    return radians * np.float32(180 / np.pi)


def _degree_of(components: slice) -> Callable[[Values], Values]:
    return lambda s: _lit(s[0], np.sqrt(np.square(s[components]).sum(axis=0)) / s[0])


def _aolp_deg(s: Values) -> Values:
    angle = _degrees(np.arctan2(s[2], s[1])) / 2
    return _lit(s[0], np.where(angle < 0, angle + 180, angle))


def _ellipticity_deg(s: Values) -> Values:
    return _lit(s[0], _degrees(np.arctan2(s[3], np.hypot(s[1], s[2]))) / 2)


def _over(layer: Layer, under: Layer, name: str) -> Layer:
    colours = layer.colours if layer.period else "dusk"
    return replace(layer, title=f"{layer.title} over {name}", colours=colours, under=under)


_SUBSCRIPTS = "₀₁₂₃"
_STRETCHED = (0.5, 99.5)
_SIGNED: dict[str, Any] = {"colours": "split", "limits": (-1, 1), "unit": ""}
_ORIENTATION: dict[str, Any] = {"colours": "wheel", "limits": (0, 180), "unit": "°", "period": 180}


def _tomography() -> dict[str, Layer]:
    intensity = Layer("Intensity", "intensity", percentiles=(25, 99.8))
    return {
        "intensity": intensity,
        "attenuation": Layer("Attenuation", "attenuation", percentiles=(None, 94)),
        EN_FACE: Layer("En face", EN_FACE, percentiles=_STRETCHED),
    }


def _psoct() -> dict[str, Layer]:
    layers = _tomography() | {
        "retardation": Layer("Retardation", "retardation", "viridis", percentiles=(None, 99)),
        "entropy": Layer("Entropy", "entropy", "magma", (0, 1)),
        "optic_axis": Layer("Optic axis", "optic_axis", pick=_degrees, **_ORIENTATION),
        "dopu": Layer("DOPU", "dopu", "viridis", (0, 1)),
        "diattenuation": Layer("Diattenuation", "diattenuation", "viridis", (0, 1)),
        "snr": Layer("Effective SNR", "snr", "cividis", percentiles=_STRETCHED),
        "cumulative_entropy": Layer("Cumulative entropy", "cumulative_entropy", "magma", (0, 1)),
    }
    for name in "birefringence", "expected_retardation", "cumulative_retardation":
        title = name.replace("_", " ").capitalize()
        layers[name] = replace(layers["retardation"], title=title, product=name)
    log_attenuation = Layer("Attenuation", "attenuation", percentiles=(20, 99), pick=np.log10)
    for key in "entropy", "retardation", "optic_axis":
        layers[f"{key}+intensity"] = _over(layers[key], layers["intensity"], "intensity")
    for key in "entropy", "retardation":
        layers[f"{key}+attenuation"] = _over(layers[key], log_attenuation, "attenuation")
    for k in range(4):
        title = f"Eigenvalue {k + 1}"
        layers[f"eigenvalue_{k + 1}"] = Layer(
            title, "eigenvalues", "viridis", (0, 1), pick=_channel(k)
        )
    for state in 0, 1:
        for k in 1, 2, 3:
            title = f"S{_SUBSCRIPTS[k]}/S₀, state {state + 1}"
            pick = _normalised(k, state)
            layers[f"s{k}_{state + 1}"] = Layer(title, "stokes", pick=pick, **_SIGNED)
    for row, name in enumerate("HV"):
        for state in 0, 1:
            layers[f"jones_{name}{state + 1}"] = replace(
                layers["intensity"],
                title=f"Jones |{name}{state + 1}|²",
                product="jones",
                unit="dB",
                pick=_element_db(row, state),
            )
        layers[f"raw_{name}"] = Layer(
            f"Raw fringes, {name}", "raw", percentiles=_STRETCHED, pick=_channel(row)
        )
    return layers


def _oct() -> dict[str, Layer]:
    layers = _tomography()
    return layers | {
        "ballistic": replace(layers["intensity"], title="Ballistic", product="ballistic"),
        "remainder": replace(layers["intensity"], title="Remainder", product="remainder"),
        "raw": Layer("Raw spectra", "raw", pick=_channel(0)),
    }


def _polarimetry(components: int) -> dict[str, Layer]:
    """All from the Stokes image, which is what a sweep's recording holds."""
    product = "stokes"
    layers = {
        "s0": Layer("S₀", product, pick=lambda stokes: stokes[0]),
        "dolp": Layer("DoLP", product, "viridis", (0, 1), unit="", pick=_degree_of(slice(1, 3))),
        "aolp": Layer("AoLP", product, pick=_aolp_deg, **_ORIENTATION),
    }
    layers["aolp+dolp"] = _over(layers["aolp"], layers["dolp"], "DoLP")
    for k in range(1, components):
        layers[f"s{k}"] = Layer(f"S{_SUBSCRIPTS[k]}/S₀", product, pick=_normalised(k), **_SIGNED)
    if components == 4:
        layers["dop"] = replace(layers["dolp"], title="DoP", pick=_degree_of(slice(1, 4)))
        layers["ellipticity"] = Layer(
            "Ellipticity", product, "split", (-45, 45), unit="°", pick=_ellipticity_deg
        )
    return layers | {"raw": Layer("Camera", "raw")}


def _underwater() -> dict[str, Layer]:
    layers = _polarimetry(3)
    return layers | {
        "s0": replace(layers["s0"], title="Before: total intensity"),
        "descattered": Layer("After: descattered", "descattered"),
        "backscatter": Layer("Backscatter", "backscatter"),
        "water": Layer("Target-free pixels", "water", limits=(0, 1)),
    }


LAYERS: dict[str, dict[str, Layer]] = {
    "psoct": _psoct(),
    "oct": _oct(),
    "lctf": _polarimetry(4) | {"residual": Layer("Fit residual", "residual", "magma")},
    "underwater": _underwater(),
}


def find_layer(rig: str, key: str) -> Layer:
    """A product that has no layer of its own is shown as it is."""
    return LAYERS.get(rig, {}).get(key) or Layer(key, key, "viridis", percentiles=_STRETCHED)


def catalogue() -> dict[str, dict[str, dict[str, Any]]]:
    """What the page needs for its menus."""
    return {
        rig: {
            key: {
                "title": layer.title,
                "product": layer.product,
                "colours": layer.colours,
                "limits": layer.limits,
                "cyclic": layer.period is not None,
            }
            for key, layer in layers.items()
        }
        for rig, layers in LAYERS.items()
    }
