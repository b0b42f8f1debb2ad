from django.urls import path

from tasks_app.web.access import audit, tokens, users

urlpatterns = [
    path("users/", users.listing, name="users"),
    path("users/<int:pk>/", users.detail, name="user"),
    path("password/", users.own_password, name="password"),
    path("tokens/", tokens.listing, name="tokens"),
    path("tokens/<int:pk>/", tokens.detail, name="token"),
    path("audit/", audit.log, name="audit"),
]
