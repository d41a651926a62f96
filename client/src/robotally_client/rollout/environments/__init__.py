"""The adapters of the simulators. `gymnasium.Environment` is their base class."""

from robotally_client.rollout.environments.gymnasium import Environment
from robotally_client.rollout.environments.libero import LiberoEnvironment
from robotally_client.rollout.environments.metaworld import MetaWorldEnvironment

ENVIRONMENT_CLASSES: dict[str, type[Environment]] = {
    "gymnasium": Environment,
    "metaworld": MetaWorldEnvironment,
    "libero": LiberoEnvironment,
}
