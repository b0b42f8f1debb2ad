from django.urls import path

from tasks_app.web.tasklist import bulk, estimate, exports, likely, listing, new, uncertain

urlpatterns = [
    path("tasks/", listing.task_list, name="tasks"),
    path("tasks/export.csv", exports.export, {"extension": "csv"}, name="export_csv"),
    path("tasks/export.jsonl", exports.export, {"extension": "jsonl"}, name="export_jsonl"),
    path("tasks/new/", new.new_task, name="new_task"),
    path("tasks/estimate/", estimate.estimate, name="estimate"),
    path("tasks/uncertain/", uncertain.queue, name="uncertain"),
    path("tasks/uncertain/likely/", likely.offer, name="uncertain_likely"),
    path("tasks/uncertain/<slug:uid>/attach/", uncertain.attach, name="uncertain_attach"),
    path("tasks/uncertain/<slug:uid>/abandon/", uncertain.abandon, name="uncertain_abandon"),
    path("tasks/bulk/", bulk.run_list, name="bulk_runs"),
    path("tasks/bulk/preview/", bulk.preview, name="bulk_preview"),
    path("tasks/bulk/<int:number>/", bulk.run_page, name="bulk_run"),
    path("tasks/bulk/<int:number>/stop/", bulk.stop, name="bulk_stop"),
]
