"""The HTTP API under /api/v1. Routes call the same services as the pages."""

from ninja import NinjaAPI
from ninja.operation import Operation

from hpo_web.api import (
    analyses,
    ask_tell,
    catalog,
    datasets,
    docs,
    downloads,
    editing,
    errors,
    importing,
    spaces,
    studies,
    teams,
    transfer,
    trials,
)
from hpo_web.api.auth import TokenAuth
from hpo_web.api.bodies import BoundedJsonParser

# An operation id is a route's module and function name. Generated clients depend on it, so a module that
# was renamed keeps its released name there.
_RELEASED_MODULE_NAMES = {"ask_tell": "evaluating", "editing": "steering"}


class HpoWebApi(NinjaAPI):
    """The Ninja API, with operation ids that do not change when a route module is renamed."""

    def get_openapi_operation_id(self, operation: Operation) -> str:
        module_name = operation.view_func.__module__.rpartition(".")[2]
        released_name = _RELEASED_MODULE_NAMES.get(module_name, module_name)
        return f"hpo_web_api_{released_name}_{operation.view_func.__name__}"


api = HpoWebApi(
    title="hpo-web",
    version="1",
    description=docs.DESCRIPTION,
    urls_namespace="api",
    auth=TokenAuth(),
    parser=BoundedJsonParser(),
    docs_url=None,
    openapi_url=None,
)
errors.register_exception_handlers(api)
# Each path must belong to one router. Otherwise the first router returns 405 for the second one's methods.
for router in (
    ask_tell.router,
    studies.router,
    trials.router,
    editing.router,
    spaces.router,
    transfer.router,
    analyses.router,
    downloads.router,
    importing.router,
    datasets.router,
    teams.router,
    catalog.router,
    docs.create_router(api),
):
    api.add_router("", router)
