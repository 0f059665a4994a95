"""Gymnasium's CarRacing, drawn several times as fast.

Drawing takes most of its time. So unseen frames and shapes are not drawn, and the ground is filled
by compiled code, without the smooth outlines that shrinking the picture all but erases.
"""

import cmath
from functools import cache
from typing import Any

import numba
import numpy as np
import pygame
from gymnasium.envs.box2d import car_racing
from gymnasium.envs.box2d.car_racing import GRASS_DIM, PLAYFIELD, WINDOW_H, WINDOW_W

PIXELS = car_racing.STATE_W

_SKIP = 5
_GRASS = GRASS_DIM * np.arange(-20, 20, 2)  # where the lighter squares start, along each axis
_CAR_AT, _MIDDLE = complex(WINDOW_W / 2, WINDOW_H / 4), complex(WINDOW_W, WINDOW_H) / 2
_FIRST_ZOOM, _ZOOM = 0.1 * car_racing.SCALE, car_racing.ZOOM * car_racing.SCALE
_SCORE_AT, _SCORE_SIZE = (60, WINDOW_H - 50), 42


class Track(car_racing.CarRacing):
    surf: Any
    _unseen = False

    def __init__(self) -> None:
        super().__init__()
        self._canvas = pygame.Surface((WINDOW_W, WINDOW_H), depth=32)

    def hold(self, controls: np.ndarray) -> tuple[np.ndarray, float, bool]:
        """One decision's last frame, its reward, and whether it ended the episode."""
        total, self._unseen = 0.0, True
        for _ in range(_SKIP):
            _, reward, terminated, _, _ = self.step(controls)
            total += reward
            if terminated:
                break
        self._unseen = False
        return self._render("state_pixels"), total, terminated

    def _create_track(self) -> Any:
        is_closed = super()._create_track()
        shapes = [
            (_square(-PLAYFIELD, -PLAYFIELD, 2 * PLAYFIELD), self.bg_color),
            *((_square(x, y, GRASS_DIM), self.grass_color) for x in _GRASS for y in _GRASS),
            *self.road_poly,
        ]
        self._corners = np.array([shape for shape, _ in shapes]) @ np.array([1, 1j])
        self._colours = [colour for _, colour in shapes]  # a tile's changes when it is touched
        self._centres = self._corners.mean(axis=1)
        self._radii = np.abs(self._corners - self._centres[:, None]).max(axis=1)
        return is_closed

    def _render(self, mode: str) -> Any:
        if self._unseen or self.car is None:
            return None
        zoom, angle = float(np.interp(self.t, (0, 1), (_FIRST_ZOOM, _ZOOM))), -self.car.hull.angle
        turn = cmath.rect(zoom, angle)
        origin = _CAR_AT - turn * complex(*self.car.hull.position)
        self._draw_ground(turn, origin)
        self.car.draw(self._canvas, zoom, (origin.real, origin.imag), angle, draw_particles=False)
        self.surf = pygame.transform.flip(self._canvas, False, True)
        self._render_indicators(WINDOW_W, WINDOW_H)
        score = _font().render(f"{self.reward:04.0f}", True, "white", "black")
        self.surf.blit(score, score.get_rect(center=_SCORE_AT))
        return self._create_image_array(self.surf, (PIXELS, PIXELS))

    def _draw_ground(self, turn: complex, origin: complex) -> None:
        offsets = self._centres * turn + origin - _MIDDLE
        outside = np.maximum(abs(offsets.real) - _MIDDLE.real, abs(offsets.imag) - _MIDDLE.imag)
        seen = np.flatnonzero(outside <= self._radii * abs(turn) + 1)
        levels = np.array([self._colours[index] for index in seen]).astype(np.uint32)
        colours = levels @ np.array([1 << shift for shift in self._canvas.get_shifts()[:3]])
        corners = self._corners[seen] * turn + origin
        rows = pygame.surfarray.pixels2d(self._canvas).T
        _fill(rows, np.trunc(corners.real), np.trunc(corners.imag), colours.astype(np.uint32))


@cache
def _font() -> pygame.font.Font:
    pygame.font.init()
    return pygame.font.Font(pygame.font.get_default_font(), _SCORE_SIZE)


def _square(x: float, y: float, side: float) -> list[tuple[float, float]]:
    return [(x + side, y), (x, y), (x, y + side), (x + side, y + side)]


@numba.njit(cache=True, nogil=True)
def _fill(image: np.ndarray, xs: np.ndarray, ys: np.ndarray, colours: np.ndarray) -> None:
    """Paint convex shapes, with corners at `xs` and `ys` (shapes, corners), in turn over black."""
    image[:] = 0
    for shape in range(len(colours)):
        x, y = xs[shape], ys[shape]
        for row in range(max(int(y.min()), 0), min(int(y.max()) + 1, len(image))):
            left, right = np.inf, -np.inf
            for end in range(len(x)):
                rise = y[end] - y[end - 1]
                if rise and (y[end] - row) * (y[end - 1] - row) <= 0:
                    crossing = x[end] + (row - y[end]) * (x[end] - x[end - 1]) / rise
                    left, right = min(left, crossing), max(right, crossing)
            if right >= max(left, 0.0):
                image[row, max(round(left), 0) : round(right) + 1] = colours[shape]
