import random
import socket
from dataclasses import replace

import pytest

from appliance.inference.catalog.hub import Hub, HubError
from tests.inference.catalog.mock_hub import running_hub
from tests.real_models import Silent

CONTENT = random.Random(1).randbytes(300_000)


@pytest.fixture
def file(hub):
    hub.repositories["a/b"] = {"a model.gguf": CONTENT}
    return hub.client.files("a/b")[0]


def interrupt(hub, file, folder, after):
    hub.bytes_left = after
    with pytest.raises(HubError, match="the same command resumes it"):
        hub.client.download(file, folder, Silent())
    assert not (folder / file.name).exists()
    hub.bytes_left = None
    hub.downloads.clear()


def test_a_later_download_fetches_only_what_an_interrupted_one_left(hub, file, tmp_path):
    interrupt(hub, file, tmp_path, after=120_000)
    path = hub.client.download(file, tmp_path, Silent())
    assert hub.downloads == [("a model.gguf", 120_000)]
    assert path.read_bytes() == CONTENT
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_that_keeps_dropping_still_finishes(hub, file, tmp_path):
    hub.bytes_per_request = 100_000
    assert hub.client.download(file, tmp_path, Silent()).read_bytes() == CONTENT
    assert [start for _, start in hub.downloads] == [0, 100_000, 200_000]


def test_a_server_that_ignores_ranges_does_not_double_the_start(hub, file, tmp_path):
    interrupt(hub, file, tmp_path, after=120_000)
    hub.honours_ranges = False
    assert hub.client.download(file, tmp_path, Silent()).read_bytes() == CONTENT


def test_a_file_replaced_on_the_hub_does_not_continue_the_old_bytes(hub, file, tmp_path):
    interrupt(hub, file, tmp_path, after=120_000)
    hub.repositories["a/b"]["a model.gguf"] = CONTENT[::-1]
    path = hub.client.download(hub.client.files("a/b")[0], tmp_path, Silent())
    assert path.read_bytes() == CONTENT[::-1]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["model.gguf", "config.json"])
@pytest.mark.parametrize("sent", [b"wrong", b"right, and more"])
def test_bytes_that_miss_the_checksum_are_not_kept(hub, tmp_path, name, sent):
    hub.repositories["a/b"] = {name: b"right"}
    hub.served_instead[name] = sent
    with pytest.raises(HubError, match="checksum"):
        hub.client.download(hub.client.files("a/b")[0], tmp_path, Silent())
    assert not list(tmp_path.iterdir())


def test_a_whole_file_is_not_fetched_again_but_a_damaged_one_is(hub, file, tmp_path):
    (tmp_path / file.name).write_bytes(CONTENT)
    hub.client.download(file, tmp_path, Silent())
    assert not hub.downloads
    (tmp_path / file.name).write_bytes(CONTENT[:-1] + b"!")
    assert hub.client.download(file, tmp_path, Silent()).read_bytes() == CONTENT


def test_the_token_goes_to_the_hub_and_not_to_where_it_redirects(hub, file, tmp_path):
    with running_hub() as store:
        store.repositories, hub.redirect_to = hub.repositories, store.url
        assert replace(hub.client, token="secret").download(file, tmp_path, Silent()).read_bytes() == CONTENT
    assert hub.authorizations[-1] == "Bearer secret"
    assert store.authorizations == [None]


def test_a_refusal_is_not_tried_again(hub):
    with pytest.raises(HubError, match="refused no/such"):
        hub.client.files("no/such")
    assert len(hub.authorizations) == 1


def test_offline_mode_asks_nothing(hub):
    with pytest.raises(HubError, match="HF_HUB_OFFLINE"):
        replace(hub.client, offline=True).files("a/b")
    assert not hub.authorizations


def test_an_unreachable_hub_is_named(hub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(HubError, match=f"cannot list a/b at {endpoint}"):
            Hub(endpoint).files("a/b")
