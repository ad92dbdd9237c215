"""Tests that the packages have no import cycles."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_form_a_cycle():
    """Imports inside functions count too. `CycleError` lists the modules of a cycle."""
    graph = grimp.build_graph("hpo_web", "optimizer", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    import_order = list(TopologicalSorter(imports).static_order())
    assert import_order.index("optimizer.history") < import_order.index("optimizer.search")
