from django.urls import re_path

from tasks_app.gateway import views
from tasks_app.gateway.links import SIGNED

urlpatterns = [
    re_path(rf"^gateway/[^/]+/{SIGNED}/(?P<signed>[^/]+)/", views.signed_link, name="gateway_link"),
    re_path(r"^gateway/(?P<name>[^/]+)(?:/|$)", views.gateway, name="gateway"),
]
