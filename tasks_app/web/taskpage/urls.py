from django.urls import path

from tasks_app.rules.roles import Action
from tasks_app.web.taskpage import acting, bodies, evidence, notes, page

urlpatterns = [
    path("tasks/<str:uid>/", page.task_page, name="task"),
    *(path(f"tasks/<str:uid>/{action}/", acting.view_of(action), name=f"task_{action}") for action in Action),
    path("tasks/<str:uid>/calls/", bodies.calls, name="task_calls"),
    path("tasks/<str:uid>/calls/<int:number>/", bodies.call, name="task_call"),
    path("tasks/<str:uid>/payloads/<uuid:key>/", bodies.payload, name="task_payload"),
    path("tasks/<str:uid>/payloads/<uuid:key>/download/", bodies.download, name="task_download"),
    path("tasks/<str:uid>/evidence/", evidence.download, name="task_evidence"),
    path("tasks/<str:uid>/note/", notes.add, name="task_note"),
    path("tasks/<str:uid>/hand-over/", notes.hand_over, name="task_hand_over"),
    path("tasks/<str:uid>/handled/", notes.handled, name="task_handled"),
]
