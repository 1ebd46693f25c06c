"""When `scripts/in-guest` boots again, with a stand-in for QEMU that plays the guest."""

import pytest
from harness.trees import Executable, fill

# Each boot does what the next line of the file `plan` says.
QEMU = r"""#!/bin/bash
for word; do
  [[ $word =~ ^local,path=(.*),mount_tag=job ]] && job=${BASH_REMATCH[1]}
  [[ $word =~ ^file,id=output,path=(.*) ]] && output=${BASH_REMATCH[1]}
done
echo >> boots
case $(sed -n "$(wc -l < boots)p" plan) in
  panics) exit 0 ;;
  crashes) kill -KILL $$ ;;
  hangs) exec sleep 600 ;;
  dies-later) touch "$job/started" ;;
  runs) touch "$job/started"; bash "$job/command" > "$output"; echo $? > "$job/status" ;;
esac
"""
STAND_INS = {
    "bin/qemu-system-x86_64": Executable(QEMU),
    "bin/dpkg-query": Executable("#!/bin/sh\necho installed\n"),
    "bin/mkfs.ext4": Executable("#!/bin/sh\n"),
    ".cache/in-guest/initramfs": "",
}


@pytest.mark.parametrize(
    ("plan", "boots", "status", "message"),
    [
        ("runs runs", 1, 7, ""),
        ("panics crashes runs runs", 3, 7, "trying again (2 of 3)"),
        ("panics panics panics panics runs", 4, 125, "the command never started"),
        ("dies-later runs", 1, 125, "before the command ended"),
        ("panics dies-later runs", 2, 125, "before the command ended"),
        ("hangs runs", 1, 124, "no result in 1 s"),
    ],
)
def test_only_a_death_before_the_command_is_retried(box, checkout, plan, boots, status, message):
    fill(box.dir, STAND_INS | {"plan": "\n".join(plan.split())})
    box.env["PATH"] = f"{box.dir}/bin:{box.env['PATH']}"
    flags = ["--timeout", "1"] if "hangs" in plan else []
    command = ["sh", "-c", "echo ran; exit 7"]
    ran = box.call(checkout / "scripts/in-guest", *flags, *command, status=status)
    assert message in ran.stderr
    assert ran.stdout == ("ran\n" if status == 7 else "")
    assert (box.dir / "boots").read_text() == "\n" * boots
