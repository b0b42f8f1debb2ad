from django.urls import path

from tasks_app.web.upkeep import erasure, retention

urlpatterns = [
    path("retention/", retention.policy, name="retention"),
    path("erasures/", erasure.listing, name="erasures"),
    path("erasures/<int:pk>/", erasure.detail, name="erasure"),
]
