import os
import warnings
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import path, re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
# WhiteNoise hands over each static file as a plain iterator, which is harmless at their size.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
pages: Any = get_asgi_application()

# These import models, so Django must be set up first.
from channels.auth import AuthMiddlewareStack  # noqa: E402

from dashboard.processes import lifeline  # noqa: E402
from tasks_app.api.bodylimit import with_body_limit  # noqa: E402
from tasks_app.api.content_types import with_readable_content_type  # noqa: E402
from tasks_app.api.file_transfers import FileTransfers  # noqa: E402
from tasks_app.api.kept_threads import KeptThreads  # noqa: E402
from tasks_app.api.large_bodies import within_room  # noqa: E402
from tasks_app.api.long_poll import LongPollMiddleware  # noqa: E402
from tasks_app.common.memory import Room  # noqa: E402
from tasks_app.gateway.door import GatewayDoor  # noqa: E402
from tasks_app.web.live.socket import LiveConsumer, NoSuchSocket  # noqa: E402

sockets = URLRouter([path("live/", AuthMiddlewareStack(LiveConsumer.as_asgi())), re_path("", NoSuchSocket.as_asgi())])
http = with_body_limit(LongPollMiddleware(within_room(KeptThreads(pages), Room()), lifeline.cut.is_set))
front = with_readable_content_type(GatewayDoor(FileTransfers(http, lifeline.cut.is_set), http))
application = ProtocolTypeRouter({"http": front, "websocket": sockets})
