"""The box's list of secrets, through `--here`."""


def test_the_owners_patterns_add_to_the_usual_and_an_exception_needs_include_too(box, laptop):
    box.configure('[permissions]\nsecrets = ["diary.txt", "!*.pem"]')
    laptop.write(dict.fromkeys([".env", "server.key", ".kube/config", "diary.txt", "test.pem", "a.txt"], "walnut"))
    laptop.run()
    assert laptop.sent() == {"a.txt"}
    laptop.run("cp test.pem copy.pem", include=["*.pem", "*.key"], mode="auto")
    assert laptop.sent() - {"copy.pem"} == {"a.txt", "test.pem"} and (laptop.folder / "copy.pem").exists()
