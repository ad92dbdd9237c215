"""The route that lists the components available to a study on this server."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest
from ninja import Router

from hpo_web.studies.services.planning import get_registered_plugins
from optimizer.catalog.entries import Catalog, CatalogOption
from optimizer.catalog.learning import METRICS, VALIDATION_SCHEMES, WORKFLOWS
from optimizer.catalog.methods import METHODS
from optimizer.catalog.rules import DISCARDING_RULES, RERUN_OPTIONS, STOP_OPTIONS
from optimizer.catalog.transfer import TRANSFER_STRATEGIES
from optimizer.tables.samples import SAMPLES
from optimizer.tables.schema import READING_OPTIONS

router = Router(tags=["Catalog"])


def _serialize_options(options: tuple[CatalogOption, ...]) -> list[dict[str, Any]]:
    return [asdict(option) | {"kind": option.kind.__name__} for option in options]


def _serialize_catalog(catalog: Catalog) -> dict[str, Any]:
    return {
        name: {"label": entry.label, "summary": entry.summary, "options": _serialize_options(entry.options)}
        for name, entry in catalog.items()
    }


@router.get("/catalog", response=dict[str, Any])
def get_catalog(request: HttpRequest) -> dict[str, Any]:
    """List the search methods, rules, metrics, workflows, plug-ins and samples, with their options."""
    return {
        "methods": _serialize_catalog(METHODS),
        "discarding": _serialize_catalog(DISCARDING_RULES),
        "transfer": _serialize_catalog(TRANSFER_STRATEGIES),
        "metrics": _serialize_catalog(METRICS),
        "validations": _serialize_catalog(VALIDATION_SCHEMES),
        "workflows": _serialize_catalog(WORKFLOWS),
        "stop": _serialize_options(STOP_OPTIONS),
        "reruns": _serialize_options(RERUN_OPTIONS),
        "reading": _serialize_options(READING_OPTIONS),
        "plugins": get_registered_plugins(),
        "samples": {name: asdict(sample) for name, sample in SAMPLES.items()},
    }
