from django.urls import path

from tasks_app.web.providers import adding, editor, gateway, listing, page, prices, results, trying, updating, versions

# No provider's name starts with a dash, so these cannot hide one.
urlpatterns = [
    path("providers/", listing.providers, name="providers"),
    path("providers/-/new/", adding.choose, name="provider_new"),
    path("providers/-/new/blank/", editor.edit, name="provider_blank"),
    path("providers/-/presets/<str:name>/", adding.from_preset, name="provider_preset"),
    path("providers/-/import/", adding.import_file, name="providers_import"),
    path("providers/-/export/", listing.export, name="providers_export"),
    path("providers/-/calls/<int:number>/keep/", page.keep_call, name="provider_keep_call"),
    path("providers/<str:name>/", page.overview, name="provider"),
    path("providers/<str:name>/edit/", editor.edit, name="provider_edit"),
    path("providers/<str:name>/export/", listing.export, name="provider_export"),
    path("providers/<str:name>/prices/", prices.page, name="provider_prices"),
    path("providers/<str:name>/gateway/", gateway.gateway, name="provider_gateway"),
    path("providers/<str:name>/gateway/token/", gateway.make_token, name="provider_gateway_token"),
    path("providers/<str:name>/key/", page.replace_key, name="provider_key"),
    path("providers/<str:name>/retire/", page.retire, name="provider_retire"),
    path("providers/<str:name>/samples/", page.change_samples, name="provider_samples"),
    path("providers/<str:name>/probe/", trying.probe, name="provider_probe"),
    path("providers/<str:name>/test/", trying.paid_test, name="provider_test"),
    path("providers/<str:name>/preset/", updating.preset, name="provider_update"),
    path("providers/<str:name>/versions/", versions.history, name="provider_versions"),
    path("providers/<str:name>/versions/<int:number>/", versions.roll_back, name="provider_roll_back"),
    path("tasks/<str:uid>/media/<int:position>/", results.player, name="result_player"),
]
