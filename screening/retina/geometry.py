"""The map between a photograph's pixels and the network's frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Geometry:
    """Where a frame lies on its photograph.

    Lengths are in pixels of the photograph as a viewer shows it. Points are (x, y), and in both
    spaces the center of the top-left pixel is (0, 0).
    """

    photograph_width: int
    photograph_height: int
    left: float
    """From the photograph's left edge to the frame's."""
    top: float
    step_x: float
    """The width of one frame pixel."""
    step_y: float

    def to_photograph(self, points: NDArray[np.floating]) -> NDArray[np.float64]:
        """Frame points (..., 2) as points of the photograph."""
        return np.asarray((points + 0.5) * self._step + self._origin - 0.5)

    def to_frame(self, points: NDArray[np.floating]) -> NDArray[np.float64]:
        """Points of the photograph (..., 2) as frame points."""
        return np.asarray((points + 0.5 - self._origin) / self._step - 0.5)

    def coarser(self, factor: float) -> "Geometry":
        """The geometry of a map that has one cell for `factor` x `factor` frame pixels."""
        return replace(self, step_x=self.step_x * factor, step_y=self.step_y * factor)

    def paint_on_photograph(self, plane: NDArray[np.float32]) -> NDArray[np.float32]:
        """Resample a (height, width) plane of the frame to the photograph. Outside it is 0."""
        x, y = self.to_photograph(np.zeros(2))
        affine = np.array([[self.step_x, 0, x], [0, self.step_y, y]])
        size = (self.photograph_width, self.photograph_height)
        return np.asarray(cv2.warpAffine(plane, affine, size), np.float32)

    def paint_on_frame(
        self, plane: NDArray[np.uint8], width: int, height: int
    ) -> NDArray[np.uint8]:
        """Resample a plane of the photograph to the frame, averaging what each pixel covers."""
        fine = max(1, round(self.step_x))
        x, y = self.coarser(1 / fine).to_frame(np.zeros(2))
        affine = np.array([[fine / self.step_x, 0, x], [0, fine / self.step_y, y]])
        large = cv2.warpAffine(plane, affine, (width * fine, height * fine))
        small = cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA)
        return np.asarray(small, np.uint8)

    @property
    def _step(self) -> NDArray[np.float64]:
        return np.array([self.step_x, self.step_y])

    @property
    def _origin(self) -> NDArray[np.float64]:
        return np.array([self.left, self.top])
