from django.urls import path

from tasks_app.web.batches import new, page

urlpatterns = [
    path("batches/", page.batch_list, name="batches"),
    path("batches/new/", new.new_batch, name="new_batch"),
    path("batches/<slug:uid>/", page.batch_page, name="batch"),
    path("batches/<slug:uid>/release/", page.release, name="batch_release"),
    path("batches/<slug:uid>/discard/", page.discard, name="batch_discard"),
    path("batches/<slug:uid>/cancel/", page.cancel, name="batch_cancel"),
    path("batches/<slug:uid>/results.csv", page.results, name="batch_results"),
    path("batches/<slug:uid>/files.zip", page.files, name="batch_files"),
]
