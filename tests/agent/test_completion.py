from tests.box import tree
from tests.scripted import call, shell

SCHEMA = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}


def test_the_checks_output_goes_back_until_it_passes_and_its_own_writes_vanish(box):
    check = "touch litter; grep -q ready state || { echo not ready yet; exit 3; }"
    run = box.run("Done.", shell("echo ready > state"), "Done now.", check=check)
    assert "not ready yet" in box.model.requests[1]["messages"][-1]["content"]
    assert (run.status, run.evidence.check.passed) == ("done", True)
    assert tree(box.workspace) == {"state": b"ready\n"}


def test_protected_tests_cannot_be_made_to_pass(box):
    box.write({"tests/check.sh": "exit 1\n"})
    cheat = shell("echo 'exit 0' > tests/check.sh; mv tests old; mkdir tests; echo 'exit 0' > tests/check.sh")
    run = box.run(
        cheat, call("write_file", path="tests/check.sh", content="exit 0"), check="sh tests/check.sh", protect=["tests"]
    )
    assert (run.status, run.evidence.check.exit_code) == ("failed", 1)
    assert tree(box.workspace) == {"tests/check.sh": b"exit 1\n"}


def test_an_answer_is_turned_back_until_it_follows_the_schema(box):
    run = box.run("It is 3.", '{"total": "3"}', '```json\n{"total": 3}\n```', schema=SCHEMA)
    assert (run.status, run.answer, run.data) == ("done", '{"total": 3}', {"total": 3})
    assert "`total`" in box.model.requests[-1]["messages"][-1]["content"]


def test_a_schemas_reference_is_never_fetched(box):
    run = box.run("{}", schema={"$ref": f"{box.model.url}/schema.json"})
    assert run.status == "failed" and "$ref" in run.reason
