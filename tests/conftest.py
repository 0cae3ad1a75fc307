import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whatever local modules are loaded, so the examples would
# change with any edit and with the order of tests. It has no public switch, hence its pin.
providers._get_local_constants = providers.Constants

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True, scope="session")
def _own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
