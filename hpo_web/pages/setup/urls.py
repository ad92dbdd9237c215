"""URL patterns of the set-up pages."""

from django.urls import path

from hpo_web.pages.setup import external_views, import_views, job_views, table_views

urlpatterns = [
    path("datasets/<int:pk>/", table_views.set_up_table_study, name="set-up-study"),
    path("datasets/<int:pk>/plan/", table_views.preview_plan, name="preview-plan"),
    path("studies/new/code/", external_views.set_up_external_study, name="new-external-study"),
    path("studies/new/hand/", external_views.set_up_manual_study, name="new-manual-study"),
    path("studies/new/plugin/", external_views.set_up_plugin_study, name="new-plugin-study"),
    path("studies/import/", import_views.import_study, name="import-study"),
    path("jobs/new/", job_views.set_up_job, name="new-job"),
]
