"""The HTTP routes. All of them run on the event loop's thread, which owns the `Study`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

import msgspec
from fastapi import FastAPI, Request, Response

from robotally.core.errors import InputError
from robotally.station import requests
from robotally.station.placements import detect_placements
from robotally.station.requests import MAX_REQUEST_BYTES
from robotally.station.robots import RemoteRobot, Robot
from robotally.station.study import Study
from robotally.station.view import build_operator_view
from robotally.storage.station.errors import RequestRejectedError
from robotally.storage.station.schedule import derive_study_id
from robotally.storage.station.trajectories import save_trajectory
from robotally.web.access import AccessRules
from robotally.web.app import add_static_routes, build_json_response, create_guarded_app, read_body
from robotally_client.station_protocol import MAX_TRAJECTORY_BYTES, TrajectoryUpload

_POLL_INTERVAL_S = 0.05
_OPERATOR_DECODER = msgspec.json.Decoder(requests.OperatorRequest)
_ROBOT_DECODER = msgspec.json.Decoder(requests.RobotRequest)
_UPLOAD_DECODER = msgspec.msgpack.Decoder(TrajectoryUpload)


def create_app(study: Study, robot: Robot, access: AccessRules) -> FastAPI:
    """Serve the console under /, its requests under /api, and the robot's under /robot."""

    async def poll_forever() -> None:
        while True:
            study.refresh_state()
            robot.sync_state()
            await asyncio.sleep(_POLL_INTERVAL_S)

    @asynccontextmanager
    async def run_polling_task(app: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(poll_forever())
        yield
        task.cancel()

    def submit_request(request: requests.Request) -> None:
        try:
            study.submit_request(request, is_robot_ready=robot.get_status().ready)
        finally:
            robot.sync_state()

    cookie_name = f"robotally-{derive_study_id(study.plan)}"
    app = create_guarded_app(access, cookie_name, _get_error_status, run_polling_task)

    @app.get("/api/state")
    async def get_state() -> Response:
        study.refresh_state()
        return build_json_response(build_operator_view(study, robot.get_status()))

    @app.post("/api/requests")
    async def post_operator_request(request: Request) -> Response:
        submit_request(await read_body(request, _OPERATOR_DECODER.decode, MAX_REQUEST_BYTES))
        return build_json_response(build_operator_view(study, robot.get_status()))

    @app.post("/api/retry-stop")
    async def post_stop_retry() -> Response:
        robot.retry_stop()
        return build_json_response(build_operator_view(study, robot.get_status()))

    @app.get("/robot/orders")
    async def get_orders(holds: str = "") -> Response:
        if not isinstance(robot, RemoteRobot):
            cause = "This station controls its robot itself, and accepts no client."
            raise RequestRejectedError(cause, code="client_not_accepted")
        study.refresh_state()
        return build_json_response(robot.handle_poll(holds))

    @app.post("/robot/requests")
    async def post_robot_request(request: Request) -> Response:
        submit_request(await read_body(request, _ROBOT_DECODER.decode, MAX_REQUEST_BYTES))
        return build_json_response({})

    @app.post("/robot/trajectory")
    async def post_trajectory(request: Request) -> Response:
        upload = await read_body(
            request, _UPLOAD_DECODER.decode, MAX_TRAJECTORY_BYTES, "application/msgpack"
        )
        run = study.get_run(upload.run)  # an unknown code must not become a path
        elapsed_s = study.get_elapsed(run)
        await asyncio.to_thread(save_trajectory, study.directory, upload)
        if run.is_open and study.plan.progress_kind == "place":
            study.detected_placements[run.code] = await asyncio.to_thread(
                detect_placements, upload, elapsed_s, len(run.progress_times)
            )
        return build_json_response({})

    add_static_routes(app, files(__package__).joinpath("page"))
    return app


def _get_error_status(error: InputError) -> int:
    # 409 is final. Any other `InputError` is a storage failure, which the sender retries.
    return 409 if isinstance(error, RequestRejectedError) else 507
