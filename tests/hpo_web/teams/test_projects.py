"""Tests of projects, invitations, share links and user administration."""

from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.test import Client
from django.utils import timezone

from hpo_web.accounts.models import ApiToken, User
from hpo_web.core import storage
from hpo_web.datasets import services
from hpo_web.datasets.models import Dataset
from hpo_web.studies.services import management
from hpo_web.teams import links, projects
from hpo_web.teams.models import Invitation
from optimizer import InputError
from tests.support.studies import create_study
from tests.support.tables import make_customers, to_csv_bytes

PASSWORD = "a long new password"


@pytest.fixture
def project(owner):
    return projects.create_project(owner, "Lab")


def add_member(project, role):
    user, client = User.objects.create_user(role + "-member", password=PASSWORD), Client()
    project.memberships.create(user=user, role=role)
    client.force_login(user)
    return user, client


def sign_up(client, path, name):
    return client.post(path, {"username": name, "password1": PASSWORD, "password2": PASSWORD})


def can_sign_in(name, password=PASSWORD, **options):
    response = Client().post("/accounts/sign-in/", {"username": name, "password": password}, **options)
    return response.status_code == 302


def test_invitation_creates_one_account_and_open_sign_up_is_disabled(owner_client, project):
    assert sign_up(Client(), "/accounts/sign-up/", "uninvited").status_code == 404
    link = owner_client.post(f"/projects/{project.pk}/", {"invite": "", "role": "editor"}).context["link"]
    assert sign_up(Client(), link, "Owner").context["form"].errors["username"]
    owner_client.post(link)  # An existing member does not consume the invitation.
    assert sign_up(Client(), link, "first").status_code == 302
    assert sign_up(Client(), link, "second").status_code == 404
    assert dict(project.memberships.values_list("user__username", "role")) == {
        "owner": "owner",
        "first": "editor",
    }
    assert User.objects.count() == 2


def test_expired_invitation_is_rejected(owner, project):
    link = projects.create_invitation(project, owner, "viewer")
    Invitation.objects.update(expires=timezone.now() - timedelta(seconds=1))
    assert sign_up(Client(), link, "late").status_code == 404


def test_only_owners_manage_members_and_last_owner_cannot_leave(owner, owner_client, project):
    user, editor = add_member(project, "editor")
    page = f"/projects/{project.pk}/"
    assert editor.post(page, {"member": user.pk, "role": "owner"}).status_code == 403
    assert "needs an owner" in owner_client.post(page, {"leave": ""}, follow=True).text
    assert project.memberships.get(user=owner).role == "owner"


def test_moving_study_shares_its_dataset_but_not_other_studies(owner, owner_client, project):
    _, viewer = add_member(project, "viewer")
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    moved_study, private_study = (create_study(owner, dataset=dataset.pk, target="churn") for _ in range(2))
    owner_client.post(f"/studies/{moved_study.pk}/sharing/", {"project": project.pk})
    moved_study.refresh_from_db()
    paths = (
        f"/studies/{moved_study.pk}/trials/",
        f"/datasets/{moved_study.dataset_id}/file/",
        f"/studies/{private_study.pk}/trials/",
    )
    assert [viewer.get(path).status_code for path in paths] == [200, 200, 404]
    assert "Pause" not in viewer.get(paths[0]).text
    assert "Pause" in owner_client.get(paths[0]).text

    management.delete_study(private_study.pk)
    services.delete_dataset(dataset)
    assert storage.get_local_path(Dataset.objects.get().table).exists()


def test_moving_study_out_removes_its_dataset_unless_still_used(owner, project):
    _, viewer = add_member(project, "viewer")
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    first_study, second_study = (
        create_study(owner, dataset=dataset.pk, target="churn", project=project.pk) for _ in range(2)
    )
    page, download_path = viewer.get("/datasets/").text, f"/datasets/{first_study.dataset_id}/file/"
    assert (download_path in page, "in Lab" in page) == (True, True)
    for study, status in ((first_study, 200), (second_study, 404)):
        projects.move_study(study, owner, None)
        assert viewer.get(download_path).status_code == status
    assert storage.get_local_path(Dataset.objects.get().table).exists()


def test_moving_study_to_its_current_project_keeps_links(owner, project):
    study = create_study(owner, workflow="quadratic", project=project.pk)
    links.create_link(study, add_member(project, "editor")[0])
    projects.move_study(study, owner, project.pk)
    assert study.links.exists()


def test_owner_removing_themselves_is_redirected_to_accessible_page(owner, owner_client, project):
    add_member(project, "owner")
    removal = {"member": owner.pk, "remove": ""}
    assert owner_client.post(f"/projects/{project.pk}/", removal, follow=True).status_code == 200
    assert not owner.memberships.exists()


def test_generated_links_use_public_url(owner, owner_client, api, project, settings):
    settings.PUBLIC_URL = "https://tuning.example.org"
    study, (user, _) = create_study(owner, workflow="quadratic"), add_member(project, "viewer")
    urls = [
        owner_client.post(f"/projects/{project.pk}/", {"invite": "", "role": "editor"}).context["link"],
        owner_client.post(f"/studies/{study.pk}/sharing/", {"link": ""}).context["link"],
        owner_client.post("/people/", {"person": user.pk, "reset": ""}).context["link"],
        api.post(f"/api/v1/studies/{study.pk}/links").json()["url"],
        api.get(f"/api/v1/studies/{study.pk}").json()["url"],
    ]
    assert all(url.startswith("https://tuning.example.org/") for url in urls)


def test_removed_member_loses_project_studies_and_share_links(owner, owner_client, project):
    user, editor = add_member(project, "editor")
    study, visitor = create_study(user, workflow="quadratic", project=project.pk), Client()
    page, sharing_path = f"/studies/{study.pk}/trials/", f"/studies/{study.pk}/sharing/"
    assert editor.post(sharing_path, {"project": ""}).status_code == 403
    visitor.get(editor.post(sharing_path, {"link": ""}).context["link"])
    assert visitor.get(page).status_code == 200
    owner_client.post(f"/projects/{project.pk}/", {"member": user.pk, "remove": ""})
    assert [client.get(page).status_code for client in (owner_client, editor, visitor)] == [200, 404, 302]


def test_share_link_opens_one_study_until_revoked(owner, owner_client):
    study, other_study = (create_study(owner, workflow="quadratic") for _ in range(2))
    visitor = Client()
    link = owner_client.post(f"/studies/{study.pk}/sharing/", {"link": ""}).context["link"]
    visitor.get(link)
    statuses = [visitor.get(f"/studies/{pk}/trials/").status_code for pk in (study.pk, other_study.pk)]
    assert statuses == [200, 302]
    owner_client.post(f"/studies/{study.pk}/sharing/", {"revoke": study.links.get().pk})
    assert [visitor.get(path).status_code for path in (link, f"/studies/{study.pk}/trials/")] == [404, 302]


def test_administrator_resets_password_and_disables_account(owner_client, project):
    user, browser = add_member(project, "viewer")
    old_token = ApiToken.issue(user, name="made with the old password")
    link = owner_client.post("/people/", {"person": user.pk, "reset": ""}).context["link"]
    assert not can_sign_in(user.username)
    assert not ApiToken.filter_by_secret(old_token).exists()
    browser.post(browser.get(link).url, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert can_sign_in(user.username)
    assert "expired" in Client().get(link, follow=True).text

    headers = {"Authorization": f"Bearer {ApiToken.issue(user, name='script')}"}
    owner_client.post("/people/", {"person": user.pk, "disable": ""})
    assert browser.get("/projects/").status_code == 302
    assert Client().get("/api/v1/projects", headers=headers).status_code == 401


def test_project_keeps_an_active_owner(owner, owner_client):
    first_user, second_user = (User.objects.create_user(name) for name in ("first", "second"))
    solo_project, shared_project = (
        projects.create_project(first_user, "Alone"),
        projects.create_project(first_user, "Shared"),
    )
    shared_project.memberships.create(user=second_user, role="owner")
    page = owner_client.post("/people/", {"person": first_user.pk, "disable": ""}, follow=True)
    assert "You are now an owner of Alone, since" in page.text
    assert list(owner.memberships.values_list("project", "role")) == [(solo_project.pk, "owner")]
    with pytest.raises(InputError, match="needs an owner"):
        projects.set_role(shared_project, second_user.pk, None)
