"""trun exec."""

import signal


def test_equal_output_is_folded_and_no_job_is_listed(make_lab):
    lab = make_lab(4)
    lab.write("hosts.toml", 'hosts = ["node[1-4]"]\n')
    run = lab.run("exec", "pwd;", "[ $(hostname) = node3 ] && printf odd >&2; printf end")
    assert run.out == "node[1-4]: /home/lab\nnode[1-4]: end\n"
    assert run.err == "node3: odd\ntrun: node[1-4]: exit status 0\n"
    assert lab.run("exec", "--exclude=node2", "echo").out == "node[1,3-4]: \n"
    assert lab.run("status", "--json").json()["jobs"] == []
    lab.assert_clean()


def test_a_failure_on_one_host_stops_no_other(make_lab):
    lab = make_lab(3)
    lab[3].stop_sshd()
    script = f"[ $TRUN_HOST = node1 ] && touch {lab.shared}/x && exit 4"
    script += f"; until [ -e {lab.shared}/x ]; do sleep 0.05; done; echo well"
    run = lab.run("exec", "-H", lab.all, script, status=4)
    assert run.out == "node2: well\n"
    assert "node1: exit status 4\ntrun: node2: exit status 0\ntrun: node3: " in run.err
    lab.run("exec", "-H", "node[2-3]", "true", status=125)


def test_a_flood_is_whole_and_a_slow_command_shows_its_lines(lab):
    lines = lab.run("exec", "-H", lab.all, "seq 400000").out.splitlines()
    for name in ("node1", "node2"):
        own = [line.split()[1] for line in lines if line.startswith((name, "node[1-2]"))]
        assert own == [str(number) for number in range(1, 400001)]
    run = lab.start("exec", "-H", lab.all, "echo first; sleep 600").wait_for("first")
    run.process.send_signal(signal.SIGINT)
    assert "node[1-2]: not finished" in run.expect(130).err
    lab.assert_clean()
