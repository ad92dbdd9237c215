"""URLs for projects, invitations, sharing and user administration."""

from django.urls import path

from hpo_web.pages.teams import project_views, sharing_views, user_views

urlpatterns = [
    path("projects/", project_views.list_projects, name="projects"),
    path("projects/<int:pk>/", project_views.manage_project, name="project"),
    path("invitations/<str:secret>/", project_views.accept_invitation, name="invitation"),
    path("studies/<int:pk>/sharing/", sharing_views.manage_sharing, name="study-sharing"),
    path("shared/<str:secret>/", sharing_views.follow_link, name="follow-study-link"),
    path("people/", user_views.manage_users, name="users"),
]
