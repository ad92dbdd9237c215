"""URL patterns of the dashboard."""

from django.urls import path

from hpo_web.pages.dashboard import downloads, job_views, list_views, plotly_js, views

urlpatterns = [
    path("", list_views.list_studies, name="studies"),
    path(plotly_js.URL_PATH, plotly_js.serve_script, name="plotly"),
    path("studies/compare/", list_views.compare_studies, name="compare-studies"),
    path("studies/<int:pk>/", views.show_overview, name="study"),
    path("studies/<int:pk>/header/", views.show_header, name="study-header"),
    path("studies/<int:pk>/explore/", views.show_explorer, name="study-explore"),
    path("studies/<int:pk>/overfitting/", views.show_overfitting, name="study-overfitting"),
    path("studies/<int:pk>/trials/", views.list_trials, name="study-trials"),
    path("studies/<int:pk>/trials/compare/", views.compare_trials, name="compare-trials"),
    path("studies/<int:pk>/trials/<int:number>.json", downloads.download_trial, name="download-trial"),
    path("studies/<int:pk>/report.html", downloads.download_report, name="download-report"),
    path("studies/<int:pk>/model/", views.show_model, name="study-model"),
    path("studies/<int:pk>/trials/<int:number>/", views.show_trial, name="trial"),
    path("studies/<int:pk>/best.<slug:extension>", downloads.download_best, name="download-best"),
    path("studies/<int:pk>/trials.csv", downloads.download_trials, name="download-trials"),
    path("studies/<int:pk>/study.zip", downloads.download_archive, name="download-study"),
    path("studies/<int:pk>/model.joblib", downloads.download_model, name="download-model"),
    path(
        "studies/<int:pk>/files/<int:attachment>/", downloads.download_attachment, name="download-attachment"
    ),
    path("studies/<int:pk>/predict/", downloads.download_predictions, name="predict"),
    path("jobs/<int:pk>/", job_views.show_job, name="job"),
    path("jobs/<int:pk>/control/<slug:action>/", job_views.apply_job_action, name="control-job"),
]
