"""Tests that the raw SQL lookup of one object applies the same access rules as the querysets."""

from itertools import product

from django.http import Http404

from hpo_web.accounts.access import get_readable_or_404
from hpo_web.accounts.models import Project, Role, User
from hpo_web.studies.models import SavedSpace


def test_lookup_by_id_agrees_with_the_querysets(owner, rf):
    teammate = User.objects.create(username="teammate")
    projects = [Project.objects.create(name=name) for name in [*Role.values, "no membership"]]
    for project in projects:
        project.memberships.create(user=teammate, role=Role.OWNER)
        if project.name in Role.values:
            project.memberships.create(user=owner, role=project.name)
    request = rf.get("/")
    request.user = owner

    editable_by_id = {}
    for creator, project in product([owner, teammate], [None, *projects]):
        space = SavedSpace.objects.create(
            owner=creator, project=project, name=str(project), parameters=[], constraints=[]
        )
        try:
            editable_by_id[space.pk] = get_readable_or_404(request, SavedSpace, space.pk).is_editable
        except Http404:
            continue

    expected = SavedSpace.objects.readable_by(owner).annotate_editable(owner).values_list("pk", "is_editable")
    assert editable_by_id == dict(expected)
    assert sorted(editable_by_id.values()) == [False] * 2 + [True] * 5
