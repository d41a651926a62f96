"""Render the cameras of a MuJoCo environment, and apply the visual perturbations."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robotally_client.errors import InputError, import_extra
from robotally_client.rollout.environments.gymnasium import Environment, sample_direction
from robotally_client.rollout.imports import format_exception
from robotally_client.text import format_list

# Arrays of the model that do not affect the dynamics.
_APPEARANCE_ARRAYS = (
    "cam_pos",
    "cam_quat",
    "light_diffuse",
    "light_specular",
    "light_dir",
    "geom_rgba",
)
_FREE_CAMERA = -1
_HEADLIGHT_ARRAYS = ("ambient", "diffuse", "specular")
_BACKGROUND_NAME = re.compile("floor|ground|table|wall", re.IGNORECASE)
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)  # MuJoCo renders a geom of this colour with its material's


class CameraRig:
    """The cameras `names` of `environment`, with square images of `image_size` pixels."""

    def __init__(self, environment: Environment, names: Sequence[str], image_size: int) -> None:
        self._environment, self._names = environment, names
        self._model, self._data = environment.physics
        known_names = [self._model.camera(index).name for index in range(self._model.ncam)]
        if unknown_names := [name for name in names if name not in known_names]:
            raise InputError(
                f"The model has no camera {unknown_names[0]!r}.",
                f"Use one of {format_list(known_names, 20)}.",
                code="unknown_camera",
                values={"camera": unknown_names[0]},
            )
        self._mujoco = import_extra("mujoco", "sim")
        framebuffer = self._model.vis.global_
        framebuffer.offwidth = max(framebuffer.offwidth, image_size)
        framebuffer.offheight = max(framebuffer.offheight, image_size)
        try:
            self._renderer = self._mujoco.Renderer(self._model, image_size, image_size)
        except Exception as error:
            raise InputError(
                f"MuJoCo cannot render: {format_exception(error)}.",
                "Without a display, set MUJOCO_GL=egl; without a GPU, set MUJOCO_GL=osmesa.",
                code="renderer_unavailable",
            ) from error
        self._render_options = self._mujoco.MjvOption()
        if environment.probe.robosuite is not None:
            self._render_options.geomgroup[0] = 0  # robosuite's collision geoms
        self._saved_arrays: list[tuple[Any, Any]] = []

    def render_images(self) -> dict[str, Any]:
        """Return each camera's uint8 image, shape (size, size, 3), under the key NAME_image."""
        return {
            f"{name}_image": self._environment.orient_image(self._render_camera(name))
            for name in self._names
        }

    def render_video_frame(self) -> Any:
        """Return the upright image of the first camera, or of the free camera if there is none."""
        if not self._names:
            return self._render_camera(_FREE_CAMERA)
        image, camera = self._render_camera(self._names[0]), self._model.camera(self._names[0]).id
        # MetaWorld mounts its corner cameras upside down: their y axis has a negative z.
        is_inverted = camera in self._find_fixed_cameras() and self._data.cam_xmat[camera][7] < 0
        return image[::-1, ::-1] if is_inverted else image

    def check_perturbations(self, perturbations: set[str]) -> None:
        """Raise an `InputError` if one of `perturbations` would have no effect."""
        requirements = {
            "camera_pose": (self._find_fixed_cameras(), "a camera that is fixed in the scene"),
            "background": (self._find_background_geoms(), "a floor, table or wall"),
        }
        for name, (targets, description) in requirements.items():
            if name in perturbations and not targets:
                raise InputError(
                    f"{name} needs {description}, and this environment has none.",
                    f"Add one, or remove {name}.",
                    code="unsupported_perturbation",
                    values={"perturbations": [name]},
                )

    def perturb_appearance(
        self, strengths: Mapping[str, float], rngs: Mapping[str, np.random.Generator]
    ) -> None:
        """Apply the visual perturbations in `strengths`, each with its generator in `rngs`.

        The random draws do not depend on the strength. `restore_appearance` reverts the changes.
        """
        arrays = [getattr(self._model, name) for name in _APPEARANCE_ARRAYS]
        arrays += [getattr(self._model.vis.headlight, name) for name in _HEADLIGHT_ARRAYS]
        self._saved_arrays = [(array, array.copy()) for array in arrays]
        perturbations = {
            "camera_pose": self._orbit_cameras,
            "lighting": self._dim_lights,
            "background": self._recolour_background,
        }
        for name, apply_perturbation in perturbations.items():
            if strengths.get(name):
                apply_perturbation(strengths[name], rngs[name])
        self._mujoco.mj_camlight(self._model, self._data)

    def restore_appearance(self) -> None:
        """Revert `perturb_appearance`."""
        for array, values in self._saved_arrays:
            array[:] = values
        self._saved_arrays = []

    def close(self) -> None:
        # MuJoCo 2, which LIBERO uses, has no `close` and frees its context on deletion.
        if hasattr(self._renderer, "close"):
            self._renderer.close()
        del self._renderer

    def _render_camera(self, camera: str | int) -> Any:
        self._renderer.update_scene(self._data, camera, self._render_options)
        return self._renderer.render()

    def _orbit_cameras(self, degrees: float, rng: np.random.Generator) -> None:
        """Rotate each fixed camera about the point of its optical axis nearest the workspace."""
        model, data, mujoco = self._model, self._data, self._mujoco
        workspace_centre = np.median(data.xpos[model.body_weldid > 0], axis=0)
        for camera in self._find_fixed_cameras():
            z_axis = data.cam_xmat[camera].reshape(3, 3)[:, 2]  # A camera looks along -z.
            distance = abs((workspace_centre - data.cam_xpos[camera]) @ z_axis)
            rotation, orientation = np.empty(4), model.cam_quat[camera].copy()
            mujoco.mju_axisAngle2Quat(rotation, sample_direction(rng, 2), np.radians(degrees))
            mujoco.mju_mulQuat(model.cam_quat[camera], orientation, rotation)
            old_offset, new_offset = np.empty(3), np.empty(3)
            mujoco.mju_rotVecQuat(old_offset, np.array([0, 0, distance]), orientation)
            mujoco.mju_rotVecQuat(new_offset, np.array([0, 0, distance]), model.cam_quat[camera])
            model.cam_pos[camera] += new_offset - old_offset

    def _dim_lights(self, fraction: float, rng: np.random.Generator) -> None:
        """Reduce each colour channel by `fraction` times U(0.5, 1), and tilt the lights."""
        model = self._model
        gains = 1 - fraction * rng.uniform(0.5, 1, 3)
        for colours in (model.light_diffuse, model.light_specular):
            colours *= gains
        for name in _HEADLIGHT_ARRAYS:
            getattr(model.vis.headlight, name)[:] *= gains
        for direction in model.light_dir:
            direction += fraction * 0.9 * sample_direction(rng, 2)
            direction /= np.linalg.norm(direction)

    def _recolour_background(self, fraction: float, rng: np.random.Generator) -> None:
        """Interpolate each background geom's colour towards a random one. Textures remain."""
        model = self._model
        for geom in self._find_background_geoms():
            colour, material = model.geom_rgba[geom], model.geom_matid[geom]
            if material >= 0 and tuple(colour) == _DEFAULT_RGBA:
                colour[:] = model.mat_rgba[material]
            colour[:3] += fraction * (rng.random(3) - colour[:3])

    def _find_fixed_cameras(self) -> list[int]:
        model = self._model
        cameras = [model.camera(name).id for name in self._names]
        return [
            camera
            for camera in cameras
            if not model.cam_mode[camera] and not model.body_weldid[model.cam_bodyid[camera]]
        ]

    def _find_background_geoms(self) -> list[int]:
        model = self._model
        return [
            geom
            for geom, body in enumerate(model.geom_bodyid)
            if not model.body_weldid[body]
            and (not body or _BACKGROUND_NAME.search(model.geom(geom).name + model.body(body).name))
        ]
