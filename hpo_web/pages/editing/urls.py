"""URL patterns of the editing pages."""

from django.urls import path

from hpo_web.pages.editing import editor_views, manual_views, space_views, study_views, trial_views

urlpatterns = [
    path("studies/<int:pk>/settings/", study_views.edit_settings, name="study-settings"),
    path("studies/<int:pk>/control/<slug:action>/", study_views.apply_study_action, name="control-study"),
    path("studies/<int:pk>/archive/", study_views.archive_study, name="archive-study"),
    path("studies/<int:pk>/clone/", study_views.clone_study, name="clone-study"),
    path("studies/<int:pk>/refit/", study_views.refit_model, name="refit-model"),
    path("studies/<int:pk>/delete/", study_views.delete_study, name="delete-study"),
    path("studies/<int:pk>/advice/", study_views.apply_advice, name="apply-advice"),
    path("studies/<int:pk>/space/", space_views.edit_study_space, name="study-space"),
    path("studies/<int:pk>/queue/", trial_views.queue_trial, name="queue-trial"),
    path(
        "studies/<int:pk>/trials/<int:number>/steer/<slug:action>/",
        trial_views.apply_trial_action,
        name="apply-trial-action",
    ),
    path("studies/<int:pk>/hand/", manual_views.show_manual_results, name="manual-results"),
    path("studies/<int:pk>/hand/results/", manual_views.submit_results, name="submit-manual-results"),
    path("studies/<int:pk>/hand/own/", manual_views.add_custom_result, name="add-manual-result"),
    path("spaces/", space_views.list_saved_spaces, name="saved-spaces"),
    path("spaces/new/", space_views.edit_saved_space, name="new-saved-space"),
    path("spaces/<int:pk>/", space_views.edit_saved_space, name="saved-space"),
    path("spaces/<int:pk>/delete/", space_views.delete_saved_space, name="delete-saved-space"),
    path("spaces/editor/review/", editor_views.validate_space, name="validate-space"),
    path("spaces/editor/saved/", editor_views.list_or_save_spaces, name="saved-spaces-json"),
]
