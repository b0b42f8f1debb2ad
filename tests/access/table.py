"""Who may call what. Each address needs a row here: "METHODS example", with names from `Scene.names` in braces."""

# People, by the role of their login. A token opens no page.
ADMIN = frozenset({"admin"})
OPERATOR = ADMIN | {"operator"}
SUPPORT = OPERATOR | {"support"}

# Programs, by the role of their token. A login opens no API call. The "client" owns the scene's tasks.
ADMIN_TOKEN = frozenset({"admin token"})
OPERATOR_TOKEN = ADMIN_TOKEN | {"operator token"}
STAFF_TOKEN = OPERATOR_TOKEN | {"support token"}
OWNER = frozenset({"client token"})
CLIENTS = OWNER | {"another client's token"}

ANYONE = SUPPORT | STAFF_TOKEN | CLIENTS | {"nobody"}

WEBSOCKETS = {"/live/": SUPPORT, "/any/other/": frozenset()}

TABLE = {
    # Open
    "GET /healthz": ANYONE,
    "GET POST /login/": ANYONE,
    "POST /logout/": ANYONE,
    "POST /hooks/{hook_token}": ANYONE,  # the address is the secret
    "GET /{shared}": ANYONE,  # likewise
    "GET POST PUT DELETE /api/v1/docs": ANYONE,
    "GET POST PUT DELETE /api/v1/openapi.json": ANYONE,
    "NONE /api/v1/": ANYONE,
    "NONE /api/no-such-call": ANYONE,
    # API
    "GET /api/v1/tasks": STAFF_TOKEN | CLIENTS,
    "POST /api/v1/tasks": OPERATOR_TOKEN | CLIENTS,
    "GET /api/v1/batches": STAFF_TOKEN | CLIENTS,
    "POST /api/v1/batches": OPERATOR_TOKEN | CLIENTS,
    "GET /api/v1/batches/{batch}": STAFF_TOKEN | OWNER,
    "GET HEAD /api/v1/batches/{batch}/results.csv": STAFF_TOKEN | OWNER,
    "GET HEAD /api/v1/batches/{batch}/files.zip": STAFF_TOKEN | OWNER,
    "POST /api/v1/batches/{batch}/release": OPERATOR_TOKEN | OWNER,
    "POST /api/v1/batches/{batch}/discard": OPERATOR_TOKEN | OWNER,
    "POST /api/v1/batches/{batch}/cancel": OPERATOR_TOKEN | OWNER,
    "GET /api/v1/events": STAFF_TOKEN | CLIENTS,
    "GET /api/v1/tasks/{task}": STAFF_TOKEN | OWNER,
    "GET /api/v1/tasks/{task}/polls": STAFF_TOKEN | OWNER,
    "GET /api/v1/tasks/{task}/decisions": STAFF_TOKEN | OWNER,
    "POST /api/v1/files?name=kite.png": OPERATOR_TOKEN | CLIENTS,
    "GET HEAD /api/v1/tasks/{succeeded}/files/0": STAFF_TOKEN | OWNER,
    "POST DELETE /api/v1/tasks/{succeeded}/files/0/link": STAFF_TOKEN | OWNER,
    "POST /api/v1/tasks/{task}/save_files": STAFF_TOKEN | OWNER,
    "POST /api/v1/tasks/{task}/recheck": STAFF_TOKEN | OWNER,
    "POST /api/v1/tasks/{task}/retry": OPERATOR_TOKEN | OWNER,
    "POST /api/v1/tasks/{task}/resubmit": OPERATOR_TOKEN | OWNER,
    "POST /api/v1/tasks/{task}/cancel": OPERATOR_TOKEN | OWNER,
    "POST /api/v1/tasks/{task}/attach": OPERATOR_TOKEN,
    "POST /api/v1/tasks/{task}/detach": OPERATOR_TOKEN,
    "POST /api/v1/tasks/{task}/extend": OPERATOR_TOKEN,
    "POST /api/v1/tasks/{task}/prioritize": OPERATOR_TOKEN,
    "POST /api/v1/tasks/{task}/abandon": ADMIN_TOKEN,
    "GET PUT /api/v1/profiles/acme": ADMIN_TOKEN,
    "GET PUT /api/v1/providers/acme": ADMIN_TOKEN,
    "POST /api/v1/providers/acme/pause": OPERATOR_TOKEN,
    # The gateway. A token of any role reaches only the tasks that it asked for.
    "POST /gateway/acme/jobs": OPERATOR_TOKEN | CLIENTS,
    "GET /gateway/acme/jobs/{job}": OWNER,
    "GET /{gateway_link}": ANYONE,  # the address is the secret
    # Batches
    "GET /batches/": SUPPORT,
    "GET POST /batches/new/": OPERATOR,
    "GET /batches/{batch}/": SUPPORT,
    "GET /batches/{batch}/results.csv": SUPPORT,
    "GET /batches/{batch}/files.zip": SUPPORT,
    "POST /batches/{batch}/release/": OPERATOR,
    "POST /batches/{batch}/discard/": OPERATOR,
    "POST /batches/{batch}/cancel/": OPERATOR,
    # The overview and the list
    "GET /": SUPPORT,
    "GET /live/session/": SUPPORT,
    "POST /providers/acme/pause/": OPERATOR,
    "POST /providers/acme/dismiss/": OPERATOR,
    "POST /tasks/{task}/dismiss/": OPERATOR,
    "GET /providers/acme/queue/": SUPPORT,
    "POST /providers/acme/queue/try/": OPERATOR,
    "POST /providers/acme/queue/front/": OPERATOR,
    "GET /tasks/": SUPPORT,
    "GET /tasks/export.csv": SUPPORT,
    "GET /tasks/export.jsonl": SUPPORT,
    "GET POST /tasks/new/": OPERATOR,
    "POST /tasks/estimate/": OPERATOR,
    "GET /tasks/uncertain/": OPERATOR,
    "POST /tasks/uncertain/likely/": OPERATOR,
    "POST /tasks/uncertain/{uncertain}/attach/": OPERATOR,
    "POST /tasks/uncertain/{uncertain}/abandon/": ADMIN,
    "GET /tasks/bulk/": OPERATOR,
    "POST /tasks/bulk/preview/": OPERATOR,
    "GET /tasks/bulk/{bulk}/": OPERATOR,
    "POST /tasks/bulk/{bulk}/": {"operator"},  # only whoever made the preview starts it
    "POST /tasks/bulk/{bulk}/stop/": OPERATOR,
    "GET POST /lookup/": SUPPORT,
    "GET POST /lookup/ask/": SUPPORT,
    # A task
    "GET /tasks/{succeeded}/media/0/": SUPPORT,
    "GET /tasks/{succeeded}/files/1/0/": SUPPORT,
    "GET POST /tasks/{succeeded}/files/1/0/links/": SUPPORT,
    "GET POST /files/?name=kite.png": OPERATOR,
    "GET /files/{upload}/": OPERATOR,
    "GET /files/{upload}/about/": OPERATOR,
    "GET /tasks/{task}/": SUPPORT,
    "POST /tasks/{task}/recheck/": SUPPORT,
    "GET POST /tasks/{task}/retry/": OPERATOR,
    "GET POST /tasks/{task}/resubmit/": OPERATOR,
    "GET POST /tasks/{task}/cancel/": OPERATOR,
    "GET POST /tasks/{task}/attach/": OPERATOR,
    "GET POST /tasks/{task}/detach/": OPERATOR,
    "GET POST /tasks/{task}/extend/": OPERATOR,
    "GET POST /tasks/{task}/prioritize/": OPERATOR,
    "GET POST /tasks/{task}/save_files/": SUPPORT,
    "GET POST /tasks/{task}/abandon/": ADMIN,
    "GET /tasks/{task}/calls/": SUPPORT,
    "GET /tasks/{task}/calls/{call}/": OPERATOR,
    "GET /tasks/{task}/payloads/{error}/": SUPPORT,
    "GET /tasks/{task}/payloads/{error}/download/": SUPPORT,
    "GET /tasks/{task}/payloads/{input}/": OPERATOR,
    "GET /tasks/{task}/payloads/{input}/download/": OPERATOR,
    "GET /tasks/{task}/evidence/": SUPPORT,
    "POST /tasks/{task}/note/": SUPPORT,
    "GET POST /tasks/{task}/hand-over/": SUPPORT,
    "GET POST /tasks/{task}/handled/": OPERATOR,
    "GET /spend/": OPERATOR,
    "GET /spend/tags/": OPERATOR,
    "GET /spend/model.csv": OPERATOR,
    # The checklist and profiles
    "GET /checklist/": OPERATOR,
    "GET /checklist/changes/": OPERATOR,
    "POST /checklist/changes/{change}/undo/": ADMIN,
    "GET /checklist/saved/": OPERATOR,
    "GET POST /checklist/reviews/{review}/": OPERATOR,
    "GET /checklist/reviews/{review}/progress/": OPERATOR,
    "GET /checklist/reviews/{review}/observed/": OPERATOR,
    "GET /checklist/reviews/{review}/markdown/": OPERATOR,
    "POST /checklist/reviews/{review}/delete/": ADMIN,
    "POST /checklist/reviews/{review}/apply/5/0/": ADMIN,
    "GET /profiles/": OPERATOR,
    "GET POST /profiles/-/new/": ADMIN,
    "POST /profiles/-/preview/": OPERATOR,
    "GET /profiles/acme/": OPERATOR,
    "POST /profiles/acme/": ADMIN,
    "POST /profiles/acme/roll-back/": ADMIN,
    "POST /profiles/acme/move/": ADMIN,
    "POST /profiles/acme/assign/": ADMIN,
    "POST /profiles/acme/unassign/": ADMIN,
    "GET /checklist/words/acme/?word={word}": OPERATOR,
    "POST /checklist/words/acme/?word={word}": ADMIN,
    # Providers
    "GET /providers/": OPERATOR,
    "GET /providers/-/new/": ADMIN,
    "GET POST /providers/-/new/blank/": ADMIN,
    "GET POST /providers/-/presets/rclone/": ADMIN,
    "GET POST /providers/-/import/": ADMIN,
    "GET /providers/-/export/": ADMIN,
    "POST /providers/-/calls/{call}/keep/": ADMIN,
    "GET /providers/acme/": OPERATOR,
    "GET POST /providers/acme/edit/": ADMIN,
    "GET /providers/acme/export/": ADMIN,
    "GET /providers/acme/gateway/": OPERATOR,
    "POST /providers/acme/gateway/token/": ADMIN,
    "POST /providers/acme/key/": ADMIN,
    "POST /providers/acme/retire/": ADMIN,
    "POST /providers/acme/samples/": ADMIN,
    "POST /providers/acme/probe/": ADMIN,
    "POST /providers/acme/test/": ADMIN,
    "GET POST /providers/acme/preset/": ADMIN,
    "GET /providers/acme/versions/": ADMIN,
    "GET POST /providers/acme/prices/": ADMIN,
    "GET POST /providers/acme/versions/1/": ADMIN,
    # Alerts, webhooks and metrics
    "GET /metrics": STAFF_TOKEN,
    "GET /api/v1/webhooks": ADMIN_TOKEN,
    "GET PUT DELETE /api/v1/webhooks/ours": ADMIN_TOKEN,
    "GET /api/v1/webhooks/ours/deliveries": ADMIN_TOKEN,
    "POST /api/v1/webhooks/ours/replay": ADMIN_TOKEN,
    "POST /api/v1/webhooks/ours/rotate": ADMIN_TOKEN,
    "GET /api/v1/alerts": OPERATOR_TOKEN,
    "POST /api/v1/alerts/{alert}/acknowledge": OPERATOR_TOKEN,
    "POST /api/v1/silences": OPERATOR_TOKEN,
    "DELETE /api/v1/silences/{silence}": OPERATOR_TOKEN,
    "PUT DELETE /api/v1/channels/pager": ADMIN_TOKEN,
    "GET POST /alerts/": OPERATOR,
    "POST /alerts/{alert}/acknowledge/": OPERATOR,
    "POST /alerts/silences/{silence}/end/": OPERATOR,
    "GET POST /alerts/channels/": ADMIN,
    "GET POST /alerts/channels/pager/": ADMIN,
    "POST /alerts/channels/pager/test/": ADMIN,
    "POST /alerts/channels/pager/delete/": ADMIN,
    "GET POST /webhooks/": ADMIN,
    "GET POST /webhooks/ours/": ADMIN,
    "POST /webhooks/ours/test/": ADMIN,
    "POST /webhooks/ours/replay/": ADMIN,
    "POST /webhooks/ours/resume/": ADMIN,
    "POST /webhooks/ours/rotate/": ADMIN,
    "POST /webhooks/ours/delete/": ADMIN,
    # Accounts and the demo
    "GET POST /password/": SUPPORT,
    "GET POST /users/": ADMIN,
    "GET POST /users/{user}/": ADMIN,
    "GET POST /tokens/": ADMIN,
    "GET POST /tokens/{token}/": ADMIN,
    "GET /audit/": ADMIN,
    "GET POST /retention/": ADMIN,
    "GET POST /erasures/": ADMIN,
    "GET POST /erasures/{erasure}/": ADMIN,
    "GET /demo/": SUPPORT,
    "POST /demo/remove/": ADMIN,
}

# For calls that would call an empty body invalid before they look at the caller's role.
BODIES = {
    "/profiles/acme/roll-back/": {"version": 1, "based_on": 1},
    "/profiles/acme/move/": {"version": 1},
    "/profiles/acme/unassign/": {"provider": "acme"},
    "/api/v1/tasks": {"provider": "acme", "input": {"prompt": "a kite"}},
    "/api/v1/webhooks/ours": {"url": "http://127.0.0.1:9"},
    "/api/v1/silences": {"seconds": 60},
    "/api/v1/profiles/acme": {"deadline": 900},
    "/api/v1/providers/acme": {"base_url": "http://127.0.0.1:9", "read": {"url": "/{id}", "status": "body.status"}},
}


def rows():
    """Each example, with who may use each of its methods."""
    examples = {}
    for row, callers in TABLE.items():
        *methods, example = row.split()
        examples.setdefault(example, {}).update({method: callers for method in methods if method != "NONE"})
    return examples
