"""Tests of every page and API route as an owner, a viewer, an outsider, a link holder and anonymously.

A new route fails here until it is listed in `ROUTES_BY_RULE`. Pages are listed by their URL name,
and API routes by `api:` and the name of their function.
"""

import re
from types import SimpleNamespace

import pytest
from django.core.files.base import ContentFile
from django.db import DataError, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from hpo_web.accounts.models import ApiToken, User
from hpo_web.analyses import scheduler
from hpo_web.api import api
from hpo_web.compute.messages import TrialOutcome
from hpo_web.datasets import services
from hpo_web.studies.services import ask_tell, attachments, jobs, saved_spaces
from hpo_web.teams import links, projects
from optimizer import Space
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

SECRET = "Sesame"  # Part of the name of every object that an outsider must not see
SPACE = {"x": {"type": "float", "low": 0, "high": 1}}

ROUTES_BY_RULE = {
    # Open to anyone. Any private content requires a secret in the URL or in a header.
    "public": """
        sign-in sign-in-link sign-up sign-out reset-password invitation follow-study-link healthz metrics
        plotly
    """,
    # Open to any signed-in user, and showing only what that user can read.
    "signed in": """
        studies compare-studies datasets new-study use-sample new-external-study
        new-manual-study new-plugin-study workers
        account tokens projects saved-spaces new-saved-space validate-space saved-spaces-json
        api:create_study api:list_studies api:preview_plan api:save_space api:list_spaces api:upload_dataset
        new-job api:create_job api:propose_past
        api:list_datasets api:add_sample api:list_projects api:create_project api:get_catalog
        api:get_schema api:show_docs api:reject_unknown_route
        import-study api:import_study api:preview_import
    """,
    "link": " ".join(links.LINK_ACCESSIBLE_ROUTES),
    "viewer": """
        download-study api:download_study
        download-model download-dataset download-attachment predict project
        api:list_trials api:get_study api:get_best api:get_trial api:download_file api:list_space_versions
        api:get_importance api:get_overfitting api:get_outlook api:get_slice api:get_contour
        api:get_convergence api:get_pareto_front api:download_best api:download_trials api:download_report
        api:download_model api:predict api:get_dataset api:download_dataset
        job api:get_job api:list_sources
    """,
    "editor": """
        control-study set-up-study preview-plan delete-dataset study-settings archive-study clone-study
        delete-study apply-advice study-space queue-trial apply-trial-action
        manual-results submit-manual-results add-manual-result
        study-sharing refit-model api:refit_model
        api:ask api:tell api:heartbeat api:release api:attach_file api:add_trials api:describe_study
        api:delete_study api:pause_study api:resume_study api:stop_study api:clone_study api:change_budget
        api:extend_budget api:edit_space api:widen_range api:queue_configuration api:cancel_trial
        api:retry_trial api:exclude_trial api:restore_trial api:delete_dataset api:read_again
        api:rename_project api:delete_project api:invite api:set_role api:remove_member api:move_study
        api:create_link api:list_links api:revoke_link control-job api:control_job
    """,
    # Restricted to one user, even within a project.
    "private": """
        revoke-token saved-space delete-saved-space users api:get_space api:replace_space api:delete_space
    """,
}
RULE_BY_ROUTE = {name: rule for rule, names in ROUTES_BY_RULE.items() for name in names.split()}

# The API validates a body before it checks access, so these routes need a valid one.
VALID_BODIES = {
    "api:tell": {"value": 1},
    "api:add_trials": [],
    "api:extend_budget": {"trials": 1},
    "api:edit_space": {"space": SPACE},
    "api:widen_range": {"parameter": "x", "side": "high", "bound": 2},
    "api:queue_configuration": {"params": {}},
    "api:exclude_trial": {"reason": "A typo"},
    "api:replace_space": {"name": "Other", "space": SPACE},
    "api:rename_project": {"name": "Other"},
    "api:invite": {"role": "viewer"},
    "api:set_role": {"role": "owner"},
    "api:move_study": {"project": None},
}
UPLOAD_ROUTES = {"api:import_study", "api:preview_import", "api:attach_file", "api:predict"}


def list_page_routes(patterns, prefix="/"):
    for entry in patterns:
        if not isinstance(entry, URLResolver):
            yield entry.name, prefix + str(entry.pattern), ("GET", "POST")
        elif entry.namespace != "api":
            yield from list_page_routes(entry.url_patterns, prefix + str(entry.pattern))


def list_routes():
    yield from list_page_routes(get_resolver().url_patterns)
    for _, router in api._routers:
        for path, view in router.path_operations.items():
            for operation in view.operations:
                yield f"api:{operation.view_func.__name__}", f"/api/v1{path}", operation.methods


@pytest.fixture
def scenario(owner, monkeypatch):
    """A project with one object of each kind, the users of each role, and the values for URL patterns."""
    # A real analysis runs on another connection, which cannot see this test's uncommitted rows.
    monkeypatch.setattr(scheduler, "request_analysis", lambda *_, **__: scheduler.CachedAnalysis(None, False))
    viewer, outsider = (User.objects.create(username=name) for name in ("viewer", "outsider"))
    project = projects.create_project(owner, f"{SECRET} project")
    project.memberships.create(user=viewer, role="viewer")
    dataset = services.create_dataset(owner, f"{SECRET}.csv", ContentFile(to_csv_bytes(make_customers())))
    shared_fields = {"name": f"{SECRET} study", "project": project.pk}
    study = run_until_idle(
        create_study(owner, dataset=dataset.pk, target="churn", workflow="linear", trials=1, **shared_fields)
    )
    link = links.create_link(study, owner)
    ApiToken.issue(owner, name=f"{SECRET} token")
    tables = [{"dataset": dataset.pk, "target": target} for target in ("churn", "plan")]
    values = {
        "jobs": jobs.create_job(owner, jobs.JobRequest(tables=tables, workflow="linear", **shared_fields)).pk,
        "studies": study.pk,
        "hand": create_study(owner, space=SPACE, direction="minimize", by_hand=True, **shared_fields).pk,
        "datasets": study.dataset_id,
        "projects": project.pk,
        "spaces": saved_spaces.save_space(owner, f"{SECRET} space", Space.from_dict(SPACE)).pk,
        "tokens": ApiToken.objects.get().pk,
        "attachment": attachments.attach_file(study, 0, ContentFile(b"notes", "iris")).pk,
        "link": study.links.get().pk,
        "member": owner.pk,
        "number": 0,
        "extension": "json",
        "name": "iris",
    }
    return SimpleNamespace(owner=owner, viewer=viewer, outsider=outsider, link=link, values=values)


def build_url(pattern, values):
    object_kind = (
        "hand"
        if "/hand/" in pattern
        else next((segment for segment in pattern.split("/") if segment in values), "")
    )
    placeholders = values | {
        "pk": values.get(object_kind),
        "action": "retry" if "steer" in pattern else "stop",
    }
    path = re.sub(r"[<{](?:\w+:)?(\w+)[>}]", lambda match: str(placeholders.get(match[1], "guess")), pattern)
    return f"{path}?x=a&y=b&study={values['studies']}" if re.search("slice|contour|compare", path) else path


def send_request(user, link, name, method, path):
    """Send a request and roll it back. Return its status, or "sign in" if that is required, and its body."""
    with transaction.atomic():
        client = Client()
        if user and name.startswith("api:"):
            client = Client(headers={"Authorization": f"Bearer {ApiToken.issue(user, name='test')}"})
        elif user:
            client.force_login(user)
        elif link:
            client.get(link)
        if name in UPLOAD_ROUTES:
            response = client.post(path, {"file": ContentFile(to_csv_bytes(make_customers(5)), "new.csv")})
        elif name.startswith("api:") and method != "GET":
            response = getattr(client, method.lower())(path, VALID_BODIES.get(name, {}), "application/json")
        else:
            response = getattr(client, method.lower())(path)
        body = b"".join(response.streaming_content) if response.streaming else response.content
        transaction.set_rollback(True)
    requires_sign_in = response.status_code == 401 or response.get("Location", "").startswith(
        "/accounts/sign-in/"
    )
    return "sign in" if requires_sign_in else response.status_code, body


def get_expected_errors(persona, rule):
    """Return the error statuses that `persona` may receive under `rule`, or None if access is allowed."""
    if persona == "owner" or (persona, rule) == ("link", "link"):
        return None
    if persona in ("anonymous", "link"):
        return {"sign in"}
    if rule == "signed in" or (persona == "viewer" and rule in ("viewer", "link")):
        return None
    return {403, 404} if rule == "private" else {403} if persona == "viewer" else {404}


def test_every_route_is_listed_under_a_rule():
    assert {name for name, _, _ in list_routes()} == RULE_BY_ROUTE.keys()


def test_every_route_enforces_its_rule(scenario):
    violations = []
    for name, pattern, methods in list_routes():
        rule, path = RULE_BY_ROUTE[name], build_url(pattern, scenario.values)
        for persona in ("owner", "viewer", "outsider", "link", "anonymous"):
            link = scenario.link if persona == "link" else None
            user = None if link else getattr(scenario, persona, None)
            responses = [send_request(user, link, name, method, path) for method in methods]
            statuses = [status for status, _ in responses if status != 405]
            expected_errors = get_expected_errors(persona, rule)
            if rule == "public" or (name == "api:reject_unknown_route" and user):
                is_correct = True
            elif expected_errors:
                is_correct = statuses and set(statuses) <= expected_errors
            else:
                is_correct = statuses[0] not in ("sign in", 403, 404) and statuses[0] < 500
            can_read = persona in ("owner", "viewer") or (persona, rule) == ("link", "link")
            if not is_correct or (not can_read and any(SECRET.encode() in body for _, body in responses)):
                violations.append((name, persona, statuses))
    assert violations == []


def test_no_route_fails_on_id_too_large_for_database(scenario):
    failed_urls = []
    for name, pattern, methods in list_routes():
        path = build_url(pattern, scenario.values)
        for number in re.finditer(r"(?<=/)\d+\b", path):
            oversized_url = path[: number.start()] + "9" * 20 + path[number.end() :]
            try:
                assert all(
                    send_request(scenario.owner, None, name, method, oversized_url)[0] != 500
                    for method in methods
                )
            except (AssertionError, OverflowError, DataError):
                failed_urls.append(oversized_url)
    assert failed_urls == []


def test_every_page_checks_csrf_token_on_post(scenario):
    client = Client(enforce_csrf_checks=True)
    client.force_login(scenario.owner)
    paths = [
        build_url(pattern, scenario.values) for _, pattern, _ in list_page_routes(get_resolver().url_patterns)
    ]
    statuses = {path: client.post(path).status_code for path in paths}
    assert statuses.pop("/healthz") == 405  # The health check responds before the CSRF check.
    assert set(statuses.values()) == {403}


def test_request_body_cannot_reference_inaccessible_objects(scenario):
    client = Client(headers={"Authorization": f"Bearer {ApiToken.issue(scenario.viewer, name='test')}"})
    dataset_id = services.create_dataset(
        scenario.viewer, "own.csv", ContentFile(to_csv_bytes(make_customers()))
    ).pk
    for field, value in (("dataset", "datasets"), ("test_dataset", "datasets"), ("project", "projects")):
        body = {"dataset": dataset_id, "target": "churn", field: scenario.values[value]}
        response = client.post("/api/v1/studies", body, "application/json")
        assert (response.status_code, response.json()["detail"][0]["field"]) == (422, field)


def test_past_studies_are_offered_and_named_only_to_their_readers(scenario):
    def create_api_client(user):
        return Client(headers={"Authorization": f"Bearer {ApiToken.issue(user, name='test')}"})

    body = {"space": SPACE, "direction": "minimize"}
    private_study = create_study(scenario.owner, name="Walnut", **body)
    ask_tell.add_results(private_study, [({"x": x}, TrialOutcome((x,))) for x in (0.1, 0.5, 0.9)])
    for user in (scenario.viewer, scenario.outsider):
        assert create_api_client(user).post("/api/v1/past", body, "application/json").json() == []
        response = create_api_client(user).post(
            "/api/v1/studies", body | {"past": [private_study.pk]}, "application/json"
        )
        assert (response.status_code, response.json()["detail"][0]["field"]) == (422, "past")
        assert not create_study(user, **body).sources.exists()

    shared_study = create_study(scenario.owner, project=scenario.values["projects"], **body)
    page, sources_path = shared_study.get_absolute_url(), f"/api/v1/studies/{shared_study.pk}/sources"
    for user, link in (
        (scenario.owner, None),
        (scenario.viewer, None),
        (None, links.create_link(shared_study, scenario.owner)),
    ):
        status, text = send_request(user, link, "study", "GET", page)
        assert (status, b"sources-card" in text, b"Walnut" in text) == (200, True, user == scenario.owner)
    assert [source["id"] for source in create_api_client(scenario.owner).get(sources_path).json()] == [
        private_study.pk
    ]
    assert [
        (source["id"], source["name"])
        for source in create_api_client(scenario.viewer).get(sources_path).json()
    ] == [(None, None)]
