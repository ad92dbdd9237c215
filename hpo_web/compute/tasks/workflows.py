"""Tasks that import plug-ins and workflows' libraries, which the parent process must not import."""

from typing import Any

from hpo_web.compute import plugins


def describe_plugins() -> dict[str, dict[str, Any]]:
    """Return the fields of every plug-in, by name, without its objective."""
    return {name: vars(plugin) | {"objective": None} for name, plugin in plugins.load_plugins()[0].items()}


def list_plugin_errors() -> list[str]:
    """Return an error message for each plug-in target that failed to load."""
    return plugins.load_plugins()[1]


def require_plugin(name: str) -> None:
    """Raise `InputError` if no plug-in is registered as `name`."""
    plugins.get_plugin(name)


def require_libraries(workflow_names: list[str]) -> None:
    """Raise `InputError` if the library of one of `workflow_names` cannot be imported."""
    from optimizer.workflows.pipelines import config

    config.require_libraries(workflow_names)
