"""Whether two scans were made with the same protocol, give or take what staff adjust for each patient."""

import math

from prostate_qc.results import ScanProtocol

# Each setting's name, its unit, and the share by which it may vary. These shares are our own choice: TR and
# the pixels follow the patient's size and SAR. The phase direction is left out, since we advise swapping it.
SETTINGS = {
    "field_strength_t": ("field strength", " T", 0.1),
    "echo_time_ms": ("TE", " ms", 0.1),
    "repetition_time_ms": ("TR", " ms", 0.35),
    "thickness_mm": ("slice thickness", " mm", 0.1),
    "phase_pixel_mm": ("phase pixel", " mm", 0.2),
    "frequency_pixel_mm": ("frequency pixel", " mm", 0.2),
}


def differences(before: ScanProtocol, after: ScanProtocol) -> list[str]:
    """Word each change, as in 'TE from 63 to 85 ms'. What either scan does not state has not changed."""
    changes = []
    for field, (name, unit, share) in SETTINGS.items():
        old, new = getattr(before, field), getattr(after, field)
        if old and new and not math.isclose(old, new, rel_tol=share):
            changes.append(f"{name} from {round(old, 2):g} to {round(new, 2):g}{unit}")
    if before.b_values and after.b_values and _b_values(before) != _b_values(after):
        changes.append(f"b-values from {_b_values(before)} to {_b_values(after)}")
    if before.readout and after.readout and before.readout != after.readout:
        changes.append(f"readout from {before.readout} to {after.readout}".replace("_", "-"))
    if before.three_d != after.three_d:
        changes.append("from 2D to 3D" if after.three_d else "from 3D to 2D")
    return changes


def described(protocol: ScanProtocol) -> str:
    """Word the settings that are compared, as far as the protocol states them."""
    stated = [
        f"{name} {round(value, 2):g}{unit}"
        for field, (name, unit, _) in SETTINGS.items()
        if (value := getattr(protocol, field))
    ]
    if protocol.b_values:
        stated += [f"b-values {_b_values(protocol)}", (protocol.readout or "").replace("_", "-")]
    return ", ".join(filter(None, [*stated, "3D" * protocol.three_d])) or "not stated"


def is_among(protocol: ScanProtocol, known: list[ScanProtocol]) -> bool:
    """Tell whether a protocol is the same as any of the known ones."""
    return any(not differences(each, protocol) for each in known)


def _b_values(protocol: ScanProtocol) -> str:
    """Consoles report b-values that scatter by a few units round those planned."""
    return "/".join(f"{25 * round(b_value / 25)}" for b_value in sorted(protocol.b_values))
