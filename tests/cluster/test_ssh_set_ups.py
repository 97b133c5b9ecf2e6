"""Where `ssh HOST true` works, trun works, and failed logins do not pile up."""

import pytest
from support.lab import call, make_key

KEYGEN = "ssh-keygen -q -N ''"
STRANGERS = f"for i in 1 2 3 4 5 6; do {KEYGEN} -t ed25519 -f k$i; ssh-add -q k$i; done"
BEHIND_STRANGERS = f"{STRANGERS}; ssh-add -q .ssh/id_ed25519"
MOVED = "mv .ssh/id_ed25519"
CONNECTIONS = "awk '/^Tcp: [0-9]/ { print $6 }' /proc/net/snmp"


def only_key(kind, name):
    """Returns a script that gives the user one key, of this kind, which the hosts accept."""
    return f"rm .ssh/id_ed25519; {KEYGEN} -t {kind} -f .ssh/{name}; cp .ssh/{name}.pub $SHARED/keys"


SHARED_KEYS = ("AuthorizedKeysFile=$SHARED/keys", "StrictModes=no")
CERTIFIED = ("TrustedUserCAKeys=$SHARED/authority.pub", "AuthorizedKeysFile=none")
SIGN = (
    "ssh-keygen -yf .ssh/id_ed25519 >key.pub; ssh-keygen -qs $SHARED/authority -Ilab -nlab key.pub"
)
OWN_FIRST = "IdentityFile ~/.ssh/id_ed25519"

# Each has a script that runs on the launch machine, its ~/.ssh/config, and options for sshd.
SET_UPS = {
    "many keys in an agent": (BEHIND_STRANGERS, OWN_FIRST, ()),
    "few tries": (BEHIND_STRANGERS, OWN_FIRST, ("MaxAuthTries=2",)),
    "identities only": (STRANGERS, f"{OWN_FIRST}\nIdentitiesOnly yes", ("MaxAuthTries=2",)),
    "a public key that names the agent's": (
        f"{BEHIND_STRANGERS}; ssh-keygen -yf .ssh/id_ed25519 >own.pub; rm .ssh/id_ed25519",
        "IdentityFile ~/own.pub\nIdentitiesOnly yes",
        ("MaxAuthTries=2",),
    ),
    "a locked key in an agent": (
        "ssh-add -q .ssh/id_ed25519; ssh-keygen -qp -P '' -N secret -f .ssh/id_ed25519 >&2",
        "",
        (),
    ),
    "another agent": (
        f"ssh-add -q .ssh/id_ed25519; {MOVED} away; ln -s $SSH_AUTH_SOCK sock; unset SSH_AUTH_SOCK",
        "IdentityAgent ~/sock",
        (),
    ),
    "a dead agent": ("export SSH_AUTH_SOCK=/nowhere", "", ()),
    "a certificate beside its key": (
        f"{SIGN}; mv key-cert.pub .ssh/id_ed25519-cert.pub",
        "",
        CERTIFIED,
    ),
    "a named certificate": (SIGN, "CertificateFile ~/key-cert.pub", CERTIFIED),
    "an RSA key in PEM": (only_key("rsa -m PEM", "id_rsa"), "", SHARED_KEYS),
    "an ECDSA key": (only_key("ecdsa", "id_ecdsa"), "", SHARED_KEYS),
    "a key with tokens and a space": (f"{MOVED} 'node1 lab'", 'IdentityFile "%d/%h %r"', ()),
    "hashed known hosts": ("ssh-keygen -H >&2", "", ()),
    "an alias for the host's key": (
        "sed -i s/^node1,[^\\ ]*/other/ .ssh/known_hosts",
        "HostKeyAlias other",
        (),
    ),
    "no checking": ("", "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null", ()),
    "an included match": (
        "printf 'Match host node1\\n Port 2222\\n HostKeyAlias node1\\n' >.ssh/more",
        "Include more",
        ("Port=2222",),
    ),
    "a terminal and compression": ("", "RequestTTY force\nCompression yes", ()),
    "a newer key exchange only": ("", "", ("KexAlgorithms=sntrup761x25519-sha512@openssh.com",)),
    "a banner": ("echo welcome >$SHARED/banner", "", ("Banner=$SHARED/banner",)),
    "two keys required": (
        f"{KEYGEN} -t ecdsa -f .ssh/id_ecdsa; "
        "cat .ssh/id_ecdsa.pub .ssh/authorized_keys >$SHARED/keys",
        "",
        (*SHARED_KEYS, "AuthenticationMethods=publickey,publickey"),
    ),
}


@pytest.mark.parametrize("name", SET_UPS)
def test_set_up(make_lab, name):
    lab = make_lab(1)
    prepare, config, options = SET_UPS[name]
    make_key(lab.shared / "authority")
    call("chown", "-R", "--reference", lab.shared, lab.shared)
    lab.write(".ssh/config", config + "\n", 0o600)
    lab[1].start_sshd(*(option.replace("$SHARED", str(lab.shared)) for option in options))
    launch = f"{lab.trun} -H node1 true"
    steps = [prepare or ":", "ssh node1 true >&2", launch, CONNECTIONS, launch, launch, CONNECTIONS]
    run = lab.spawn("ssh-agent", "sh", "-ec", "\n".join(steps), env={"SHARED": lab.shared})
    before, after = run.expect(0).out.split()
    assert int(after) - int(before) == 2, "each later launch connects once"
