"""A person's words reach nobody else, and go when the person does."""

import docx

from appliance.client import Client
from tests.box import tree
from tests.scripted import Raw, call


def test_only_an_admin_is_told_what_a_server_said_of_a_failed_request(box):
    box.configure("[people.guest]")
    box.model.always(Raw({"error": "cannot parse: wombat"}, status=500))
    box.http("POST", "/v1/chat/completions", json={"messages": [{"role": "user", "content": "wombat"}]})
    assert "wombat" in box.http("GET", "/v1/status").text
    for key in (box.key("chat", "run", "approve", person="guest"), box.key("chat")):
        replies = [box.http("GET", path, key).text for path in ("/v1/status", "/v1/models", "/api/ps", "/metrics")]
        assert "needs attention" in replies[0] and "wombat" not in "".join(replies)


def test_deleting_a_persons_data_leaves_their_words_in_no_file(box):
    box.configure("[people.guest]")
    (letter := docx.Document()).add_paragraph("The wombat is ill.")
    letter.save(box.workspace / "letter.docx")
    box.write({"model/segment.kv": "wombat"}, box.home.prompt_cache)
    box.model.says(call("read_file", path="letter.docx"), "A wombat.")
    with Client(box.client.url, box.key("run", person="guest")) as guest:
        guest.wait(guest.start("What of the wombat?", files=[box.workspace / "letter.docx"]).id)
        assert guest.search("wombat", runs=True).results

    box.write({"index.db-tables/loaded/table": "wombat"}, box.home.data)

    def holders():
        return {name.split("/")[0] for name, content in tree(box.home.data).items() if b"wombat" in content}

    assert {"index.db-texts", "index.db-wal", "appliance.db-wal", "cache"} <= holders()
    box.configure()
    box.client.delete_data_of("guest")
    assert holders() == set()
