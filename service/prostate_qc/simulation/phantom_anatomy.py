"""A male pelvis painted organ by organ, as maps of tissue properties.

Coordinates are LPS mm from the gland's centre. Organs are ellipsoids in coordinates that a smooth random
field has bent, so no outline is regular and no two pelvises are alike.
"""

from dataclasses import dataclass

import numpy as np

from prostate_qc.imaging.volume import Array, Grid

LATTICE = Grid.around(np.array([0.0, 0.0, 6.0]), np.eye(3), np.array([1.0, 1.0, 3.0]), (39, 224, 224))
BEND_REACH_MM = 7.0
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Tissue:
    """Signal on T2 and on fat-suppressed b=0 (urine is about 1), ADC in µm²/ms, and relative texture."""

    t2: float
    b0: float
    adc: float
    mottle: float = 0.1


AIR = Tissue(0.01, 0.0, 1.0)
FAT = Tissue(0.72, 0.045, 0.8, 0.09)
PLEXUS = Tissue(0.56, 0.14, 1.5, 0.3)
MUSCLE = Tissue(0.13, 0.13, 1.35, 0.2)
CORTEX = Tissue(0.05, 0.02, 0.6)
MARROW = Tissue(0.55, 0.04, 0.7, 0.16)
SMOOTH_MUSCLE = Tissue(0.19, 0.24, 1.4, 0.22)
MUCOSA = Tissue(0.36, 0.38, 1.2, 0.3)
URINE = Tissue(0.97, 1.05, 2.8, 0.015)
VEIN = Tissue(0.8, 0.6, 2.2)
ARTERY = Tissue(0.07, 0.05, 2.0)
VESICLE = Tissue(0.72, 0.55, 1.7, 0.25)
STROMA = Tissue(0.2, 0.27, 1.2, 0.18)
TUMOUR = Tissue(0.25, 0.4, 0.75)


class Anatomy:
    """`maps` holds T2 signal, b=0 signal, b=0 signal × ADC, gland and rectum on `LATTICE`."""

    def __init__(self, seed: int, gland_ml: float | None) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._axes_mm = [
            (LATTICE.affine[axis, 3] + LATTICE.spacing_mm[axis] * np.arange(count)).astype(np.float32)
            for axis, count in enumerate(LATTICE.shape[::-1])
        ]
        x, y, z = self._axes_mm
        self._x = x + 1.5 * self._noise(24)
        self._y = y[:, None] + 1.5 * self._noise(24)
        self._z = z[:, None, None]
        self._texture = 0.75 * self._noise(2.2) + 0.65 * self._noise(6)
        self.maps = np.zeros((5, *LATTICE.shape), np.float32)

        drawn_ml = rng.uniform(25, 90)
        volume_ml = drawn_ml if gland_ml is None else gland_ml
        # Without a gland, the bladder sinks and the pelvic floor closes round a small gap.
        shape = np.array([1.2, 0.92, 1.0]) * np.exp(rng.normal(0, 0.07, 3))
        self._radii = shape * np.cbrt((volume_ml or 3) * 1000 / (4 / 3 * np.pi * shape.prod()))
        rectum_radius_mm = rng.uniform(10, 18)
        self.rectum_mm = np.array([rng.normal(0, 2), self._radii[1] + rectum_radius_mm - 1, 0])

        self._frame()
        self._bladder()
        self._rectum(rectum_radius_mm)
        if volume_ml:
            self._vesicles()
            self._gland()

    def _noise(self, grain_mm: float) -> Array:
        """Smooth noise of unit deviation, with features about `grain_mm` apart."""
        kernels = []
        for axis_mm in self._axes_mm:
            step_mm = max(grain_mm, axis_mm[1] - axis_mm[0])
            knots_mm = np.arange(axis_mm[0], axis_mm[-1] + step_mm, step_mm)
            kernel = np.exp(-(((axis_mm[:, None] - knots_mm) / (0.85 * step_mm)) ** 2)).astype(np.float32)
            kernel[kernel < 1e-4] = 0
            kernels.append(kernel / np.linalg.norm(kernel, axis=1, keepdims=True))
        along_x, along_y, along_z = kernels
        field = self._rng.standard_normal([kernel.shape[1] for kernel in kernels[::-1]], np.float32)
        return along_y @ np.tensordot(along_z, field, 1) @ along_x.T

    def _paint(
        self,
        tissue: Tissue,
        centre_mm: Triple,
        radii_mm: Triple,
        *,
        turn_deg: float = 0,
        slope: tuple[float, float] = (0, 0),
        rim: tuple[Tissue, float] | None = None,
        mark: int | None = None,
        within: int | None = None,
    ) -> None:
        """Paint an ellipsoid, turned about z, whose centre moves by `slope` in x and y per mm of z.

        `rim` is a coat and its thickness in mm. `mark` records the shape in that map, and `within` clips it.
        """
        if rim:
            coat, thickness_mm = rim
            x_mm, y_mm, z_mm = np.add(radii_mm, thickness_mm)
            outer = (x_mm, y_mm, z_mm)
            self._paint(coat, centre_mm, outer, turn_deg=turn_deg, slope=slope, mark=mark, within=within)
        cos, sin = float(np.cos(np.radians(turn_deg))), float(np.sin(np.radians(turn_deg)))
        (cx, cy, cz), (rx, ry, rz) = map(float, centre_mm), map(float, radii_mm)
        drift = np.abs(slope) * min(rz, 70) + BEND_REACH_MM
        reach = (np.hypot(rx * cos, ry * sin) + drift[0], np.hypot(rx * sin, ry * cos) + drift[1], rz + 2)
        box = tuple(
            slice(*np.searchsorted(axis, [centre - half, centre + half]))
            for axis, centre, half in zip(self._axes_mm, centre_mm, reach, strict=True)
        )[::-1]
        z = self._z[box[0]] - cz
        x, y = self._x[box] - (cx + float(slope[0]) * z), self._y[box] - (cy + float(slope[1]) * z)
        if turn_deg:
            x, y = cos * x + sin * y, cos * y - sin * x
        depth_mm = (1 - np.sqrt((x / rx) ** 2 + (y / ry) ** 2 + (z / rz) ** 2)) * min(rx, ry)
        share = np.clip(depth_mm + 0.5, 0, 1)
        if within is not None:
            share *= self.maps[within][box]
        inside = share > 0
        share = share[inside]
        grain = np.exp(tissue.mottle * self._texture[box][inside])
        b0 = tissue.b0 * grain
        values = {0: tissue.t2 * grain, 1: b0, 2: b0 * tissue.adc * np.sqrt(grain)}
        for index, value in (values | ({mark: np.ones_like(b0)} if mark else {})).items():
            view = self.maps[index][box]
            view[inside] += share * (value - view[inside])

    def _frame(self) -> None:
        """Fat, the bony ring, the muscles on it, vessels and the pelvic floor."""
        rng, paint = self._rng, self._paint
        wide, deep, tall = self._radii
        wall, front = max(wide + 17, rng.uniform(40, 48)), -deep - rng.uniform(15, 22)
        fat = np.exp(FAT.mottle * self._texture) * (1 - 0.45 * np.exp(-((self._noise(9) / 0.08) ** 2)))
        body = np.clip(self._y - (front - rng.uniform(42, 62) + 0.002 * self._x**2), 0, 1)
        self.maps[0] = rng.uniform(0.8, 1.15) * FAT.t2 * fat * body
        self.maps[1] = rng.uniform(0.6, 1.8) * FAT.b0 * body
        self.maps[2] = self.maps[1] * FAT.adc
        paint(PLEXUS, (0, -3, 2), (wide + rng.uniform(3, 8), deep + rng.uniform(5, 10), tall + 12))
        bone, hip_z = (CORTEX, 2.0), rng.uniform(8, 22)
        for side in (-1, 1):
            paint(MUSCLE, (side * 68, deep + 74, 0), (62, 22, 150), turn_deg=-side * 18)
            paint(MUSCLE, (side * (wall + 12), front + 10, -40), (42, 21, 36), turn_deg=side * 38)
            paint(MUSCLE, (side * (wall + 56), front - 8, 10), (20, 22, 150))
            paint(MUSCLE, (side * 16, front - 22, 55), (17, 7, 42))
            paint(
                MUSCLE, (side * (wall - 2), 8, -4), (10, 42, 52), turn_deg=-side * 15, slope=(side * 0.2, 0)
            )
            paint(MARROW, (side * (wall + 21), 34, -15), (10, 15, 70), rim=bone)
            paint(MARROW, (side * (wall + 21), 2, hip_z + 4), (12, 36, 28), rim=bone)
            paint(MARROW, (side * (wall + 40), -2, hip_z), (21, 21, 21), rim=(CORTEX, 3.0))
            paint(MARROW, (side * 17, front, -9), (16, 7, 22), turn_deg=side * 28, rim=bone)
            paint(ARTERY, (side * (wall + 25), front - 20, 0), (4, 4, 200), rim=(SMOOTH_MUSCLE, 1.5))
            paint(PLEXUS, (side * (wall + 14), front - 17, 0), (4, 5, 200), rim=(SMOOTH_MUSCLE, 1.0))
            sling = (side * (0.72 * wide + 4), 12, -tall - 4)
            paint(MUSCLE, sling, (4.5, deep + 22, tall + 10), turn_deg=side * 6, slope=(side * 0.4, 0))
            for _ in range(7):
                angle, size = rng.uniform(-1.5, 1.0), rng.uniform(1, 2.2)
                at = (side * (wide + 4) * np.cos(angle), (deep + 5) * np.sin(angle), rng.normal(0, 8))
                paint(VEIN, at, (size, size * 1.4, 10), slope=(side * 0.2, rng.normal(0, 0.3)))
        paint(MUCOSA, (0, 0, -tall - 10), (3, 3, 20), rim=(SMOOTH_MUSCLE, 4.5))

    def _bladder(self) -> None:
        filling = self._rng.uniform(0.6, 1.25)
        centre = (self._rng.normal(0, 2), -12 - 6 * filling, 0.72 * self._radii[2] + 27 * filling)
        radii = (34 * filling, 30 * filling, 27 * filling)
        self._paint(URINE, centre, radii, slope=(0, -0.15), rim=(SMOOTH_MUSCLE, 4 / filling))

    def _rectum(self, radius_mm: float) -> None:
        rng, (x, y, _) = self._rng, self.rectum_mm
        slope = (rng.normal(0, 0.06), rng.uniform(0.05, 0.25))
        inner = radius_mm - 3
        self._paint(MUCOSA, (x, y, 20), (inner, inner, 85), rim=(SMOOTH_MUSCLE, 3.0), mark=4)
        for _ in range(4):
            size = inner * rng.uniform(0.3, 0.85)
            content = AIR if rng.random() < 0.5 else Tissue(rng.uniform(0.1, 0.4), 0.1, 1.0, 0.4)
            at = (x + rng.normal(0, 2), y + rng.normal(0, 2), rng.uniform(-15, 55))
            self._paint(content, at, (size, size * rng.uniform(0.5, 1), 16), slope=slope, within=4)

    def _vesicles(self) -> None:
        rng, (_, deep, tall) = self._rng, self._radii
        for side in (-1, 1):
            for along in np.linspace(0, 1, 9):
                x, y, z = rng.normal(0, 2, 3)
                at = (x + side * (5 + 22 * along), y + 0.65 * deep + 7 * along, z + tall + 13 * along)
                self._paint(VESICLE, at, (4.5, 3.5, 6), turn_deg=rng.uniform(0, 180), rim=(STROMA, 1.0))

    def _gland(self) -> None:
        """Capsule, peripheral zone, a nodular transition zone that grows with the gland, and urethra."""
        rng, paint = self._rng, self._paint
        wide, deep, tall = self._radii
        bright = rng.uniform(0.7, 1.2)
        peripheral = Tissue(0.68 * bright, 0.68 * bright, 1.75, rng.uniform(0.1, 0.22))
        slope = (0.0, rng.uniform(-0.05, 0.2))
        lobe = rng.uniform(0.2, 0.38)
        parts = [((0.0, -0.06 * deep, 0.0), (0.9 * wide, 0.95 * deep, tall))] + [
            ((side * lobe * wide, 0.25 * deep, 0.08 * tall), ((1.02 - lobe) * wide, 0.72 * deep, 0.85 * tall))
            for side in (-1, 1)
        ]
        for centre, radii in parts:
            paint(STROMA, centre, radii, slope=slope, mark=3)
        for centre, (x, y, z) in parts:
            paint(peripheral, centre, (x - 1, y - 1, z - 1), slope=slope)
        self.maps[4] *= 1 - self.maps[3]

        share = float(np.clip(0.25 + 0.016 * wide + rng.normal(0, 0.04), 0.5, 0.85))
        centre, radii = (0.0, (share - 0.95) * deep, 0.15 * tall), (share * wide, share * deep, 0.9 * tall)
        paint(Tissue(0.38, 0.45, 1.4, 0.26), centre, radii, slope=slope, rim=(STROMA, 1.3), within=3)
        for _ in range(int(wide * 0.6)):
            x, y, z = centre + np.array(radii) * rng.uniform(-0.55, 0.55, 3)
            size, water = rng.uniform(0.12, 0.3) * share * wide, rng.uniform(0, 1)
            nodule = Tissue(0.25 + 0.45 * water, 0.33 + 0.35 * water, 1.1 + 0.7 * water, 0.22)
            paint(nodule, (x, y, z), (size, size * 1.1, size * 1.3), rim=(STROMA, 0.7), within=3)
        paint(STROMA, (0, -0.95 * deep, 0), (0.45 * wide, 0.27 * deep, tall), slope=slope, within=3)
        paint(VEIN, (0, 0, 0), (1.6, 2.2, 2 * tall), slope=(0, -0.25), rim=(STROMA, 1.3), within=3)
        if rng.random() < 0.4:
            at = (rng.uniform(-0.7, 0.7) * wide, 0.65 * deep, rng.uniform(-0.4, 0.4) * tall)
            paint(TUMOUR, at, (rng.uniform(3, 8), rng.uniform(3, 5), 6), within=3)
