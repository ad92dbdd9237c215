"""URLs of the dataset pages."""

from django.urls import path

from hpo_web.datasets import views

urlpatterns = [
    path("", views.list_datasets, name="datasets"),
    path("new/", views.choose_dataset, name="new-study"),
    path("samples/<slug:name>/", views.use_sample, name="use-sample"),
    path("<int:pk>/file/", views.download_dataset, name="download-dataset"),
    path("<int:pk>/delete/", views.delete_dataset, name="delete-dataset"),
]
