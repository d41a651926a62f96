"""LIBERO's tasks, control rate and step limits, which are independent of the storage format."""

from robotally_client.libero import parse_task_name as parse_task_name

RATE_HZ = 20.0
RATE_SOURCE = "LIBERO's control rate"
INITIAL_STATE_COUNT = 50  # per task
# The conventional step limits of evaluations, including vla-eval's LIBERO and LIBERO-Plus classes.
STEP_LIMITS = {
    "libero_spatial": 220,
    "libero_object": 280,
    "libero_goal": 300,
    "libero_10": 520,
    "libero_90": 400,
}

# The instructions of the four standard suites, indexed by task id.
TASKS = {
    "libero_spatial": (
        "pick up the black bowl between the plate and the ramekin and place it on the plate",
        "pick up the black bowl next to the ramekin and place it on the plate",
        "pick up the black bowl from table center and place it on the plate",
        "pick up the black bowl on the cookie box and place it on the plate",
        "pick up the black bowl in the top drawer of the wooden cabinet and place it on the plate",
        "pick up the black bowl on the ramekin and place it on the plate",
        "pick up the black bowl next to the cookie box and place it on the plate",
        "pick up the black bowl on the stove and place it on the plate",
        "pick up the black bowl next to the plate and place it on the plate",
        "pick up the black bowl on the wooden cabinet and place it on the plate",
    ),
    "libero_object": (
        "pick up the alphabet soup and place it in the basket",
        "pick up the cream cheese and place it in the basket",
        "pick up the salad dressing and place it in the basket",
        "pick up the bbq sauce and place it in the basket",
        "pick up the ketchup and place it in the basket",
        "pick up the tomato sauce and place it in the basket",
        "pick up the butter and place it in the basket",
        "pick up the milk and place it in the basket",
        "pick up the chocolate pudding and place it in the basket",
        "pick up the orange juice and place it in the basket",
    ),
    "libero_goal": (
        "open the middle drawer of the cabinet",
        "put the bowl on the stove",
        "put the wine bottle on top of the cabinet",
        "open the top drawer and put the bowl inside",
        "put the bowl on top of the cabinet",
        "push the plate to the front of the stove",
        "put the cream cheese in the bowl",
        "turn on the stove",
        "put the bowl on the plate",
        "put the wine bottle on the rack",
    ),
    "libero_10": (
        "put both the alphabet soup and the tomato sauce in the basket",
        "put both the cream cheese box and the butter in the basket",
        "turn on the stove and put the moka pot on it",
        "put the black bowl in the bottom drawer of the cabinet and close it",
        "put the white mug on the left plate and put the yellow and white mug on the right plate",
        "pick up the book and place it in the back compartment of the caddy",
        "put the white mug on the plate and put the chocolate pudding to the right of the plate",
        "put both the alphabet soup and the cream cheese box in the basket",
        "put both moka pots on the stove",
        "put the yellow and white mug in the microwave and close it",
    ),
}

# LIBERO-90's scenes in task id order, with their task counts. An instruction can occur in several.
_LIBERO_90_TASK_COUNTS = {
    "KITCHEN": {10: 6, 1: 5, 2: 7, 3: 4, 4: 6, 5: 5, 6: 2, 7: 3, 8: 2, 9: 6},
    "LIVING ROOM": {1: 4, 2: 5, 3: 5, 4: 5, 5: 4, 6: 4},
    "STUDY": {1: 4, 2: 4, 3: 5, 4: 4},
}
# Indexed by task id. A LIBERO-90 task is named by its scene, a space and its instruction.
LIBERO_90_SCENES = tuple(
    f"{room} SCENE{number}"
    for room, counts in _LIBERO_90_TASK_COUNTS.items()
    for number, count in counts.items()
    for _ in range(count)
)
# The LIBERO-90 tasks whose instruction is also in `TASKS`, although they are different tasks.
LIBERO_90_HOMONYMS = (
    "KITCHEN SCENE3 turn on the stove",
    "KITCHEN SCENE9 turn on the stove",
    "STUDY SCENE2 pick up the book and place it in the back compartment of the caddy",
)
