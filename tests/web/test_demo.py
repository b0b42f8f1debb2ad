from tasks_app.config.samples import samples_of
from tasks_app.providers import matrix
from tasks_app.providers.account import definition_of
from tasks_app.sandbox import setup


def test_the_demos_providers_have_a_sample_for_each_row_of_their_matrix(world):
    setup.install(world.script.url)
    assert setup.demo_providers().count() == 4
    for provider in setup.demo_providers():
        assert all(row.trials for row in matrix.rows(definition_of(provider), samples_of(provider)))
