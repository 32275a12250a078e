"""The files that are taken for secrets: masked in every sandbox, and never sent from a laptop."""

SECRETS = (
    *(".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"),
    *(".ssh/", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *(".gnupg/", ".aws/", ".netrc", ".pgpass", ".git-credentials", ".pypirc"),
)
