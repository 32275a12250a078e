"""The one list of secrets. In any letter case, no sandbox shows them, no index reads them and no laptop sends them."""

SECRETS = (
    *("*.env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"),
    # Python's HTTP libraries do not start without cacert.pem, which holds only public certificates.
    *("*.pem", "!cacert.pem", "*.key", "*.p12", "*.pfx", "*.kdbx"),
    *(".ssh/", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *(".gnupg/", ".aws/", ".kube/", ".docker/"),
    *(".netrc", ".pgpass", ".git-credentials", ".pypirc", ".npmrc", ".htpasswd"),
)
