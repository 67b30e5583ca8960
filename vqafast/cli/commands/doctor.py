"""`vqafast doctor`."""

from vqafast.cli.app import app
from vqafast.cli.tables import print_findings
from vqafast.errors import VqaError


@app.command(sort_key=12)
def doctor(*, device: str = "auto") -> None:
    """Show which backend each op uses here, and check it against its reference.

    Args:
        device: auto, cpu, cuda or cuda:N.
    """
    from vqafast.devices import choose_hardware
    from vqafast.diagnosis import diagnose, versions

    hardware = choose_hardware(device)
    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    print(f"Training would use {hardware.name} in {hardware.precision}.")
    findings = diagnose(device)
    print_findings(findings)
    if any(fault for finding in findings for fault in finding.faults.values()):
        raise VqaError("some fused ops disagree with their references; train with --reference")
