"""Loading of workflow plug-ins."""

from hpo_web.compute import plugins


def test_broken_plugin_is_reported_and_others_still_load(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text("import no_such_package")
    dist_info = tmp_path / "wine-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: wine\nVersion: 1")
    (dist_info / "entry_points.txt").write_text("[hpo_web.workflows]\nwine = examples.plugin:wine_svm")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HPO_WEB_WORKFLOWS", "crashing, json")
    monkeypatch.setattr(plugins, "list_targets", plugins.list_targets.__wrapped__)
    monkeypatch.setattr(plugins, "load_plugins", plugins.load_plugins.__wrapped__)
    plugins_by_name, (import_error, no_plugin_error) = plugins.load_plugins()
    assert list(plugins_by_name) == ["wine-svm"]
    assert "no_such_package" in import_error
    assert "defines no Plugin" in no_plugin_error
    plugin = plugins.get_plugin("wine-svm")
    assert plugin.evaluate(plugins.Run({"C": 1, "gamma": 0.077})).value > 0.9
