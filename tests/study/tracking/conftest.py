import pytest

from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.replica import StudyReplica, call_replica


@pytest.fixture(scope="session")
def sync_study():
    """Replicate a study in this process, as the end of a search does. Returns the messages."""

    def sync(workspace, name="iris", storage=None):
        urls = resolve_storage_urls(storage or workspace.storage, workspace.tracking)
        return call_replica(urls, name, StudyReplica.finish, ("FINISHED",))[1]

    return sync
