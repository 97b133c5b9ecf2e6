"""Which of the user's variables reach the ranks on other hosts."""


def seen(lab, *options, env):
    run = lab.run("-H", "node1", *options, "env", env=env)
    return dict(line.split("=", 1) for line in run.lines if "=" in line), run.err


def test_settings_travel_and_secrets_and_masks_get_one_note(lab):
    left = {"WANDB_PROJECT": "p", "HF_TOKEN": "hush", "CUDA_VISIBLE_DEVICES": "1"}
    left["TORCH_HUB_TOKEN"] = "hush"
    found, notes = seen(lab, env={"CUDA_DEVICE_MAX_CONNECTIONS": "1", **left})
    assert found["CUDA_DEVICE_MAX_CONNECTIONS"] == "1" and not set(left) & set(found)
    (note,) = [line for line in notes.splitlines() if "do not get" in line]
    assert all(f"-x {name}" in note for name in left) and "hush" not in notes


def test_patterns_and_prepending(lab):
    options = ["-xHF_A=named", "-xHF_*", "-xNONE_*", "-xPATH+=/a", "-xPATH+=/b", "-xNEW+=/c"]
    found, notes = seen(lab, *options, env={"HF_A": "1", "HF_B": "2", "HFX": "3"})
    assert (found["HF_A"], found["HF_B"], found["NEW"]) == ("named", "2", "/c")
    assert found["PATH"].count("/b:/a:") == 1 and "/usr/bin" in found["PATH"] and "HFX" not in found
    assert "'NONE_*' matches no variable" in notes and "do not get" not in notes


def test_a_dollar_in_a_host_file_stays_literal_with_a_note(lab):
    lab.write(
        "hosts.toml", '[env]\nLD_LIBRARY_PATH = "/x:$LD_LIBRARY_PATH"\n[[hosts]]\nname = "node1"'
    )
    run = lab.run("-H", "hosts.toml", "printenv", "LD_LIBRARY_PATH")
    assert "/x:$LD_LIBRARY_PATH" in run.out and "-x LD_LIBRARY_PATH+=VALUE" in run.err


def test_check_names_a_setting_of_one_host(lab):
    lab[2].write(".bashrc", "export NCCL_PROTO=LL\n")
    assert "NCCL_PROTO: none on node1; LL on node2" in lab.run("check", "-H", lab.all).out
