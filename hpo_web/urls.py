"""The root URL configuration."""

from django.urls import include, path

from hpo_web.api import api

handler500 = "hpo_web.core.server_errors.handle_server_error"
urlpatterns = [
    path("api/v1/", api.urls),  # first, since it has the most requests
    path("", include("hpo_web.pages.dashboard.urls")),
    path("", include("hpo_web.pages.setup.urls")),
    path("", include("hpo_web.pages.editing.urls")),
    path("datasets/", include("hpo_web.datasets.urls")),
    path("accounts/", include("hpo_web.accounts.urls")),
    path("", include("hpo_web.pages.teams.urls")),
    path("", include("hpo_web.execution.urls")),
]
